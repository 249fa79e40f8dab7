"""Finds, in a lowered program's text, what would make an accelerator slow."""

import re


def loops_of_unknown_length(module):
    """Returns the conditions that compare a loop's counter with no constant.

    An accelerator copies such a condition to the host at every step.
    """
    conditions = re.findall(r"cond \{(.*?)\} do \{", module, re.S)
    counted = r"stablehlo\.compare +LT, %iterArg\w*, %c\w*,"
    return [condition for condition in conditions if not re.search(counted, condition)]


def scatter_adds_of_repeated_ids(module):
    """Returns the scatters that add floats at ids which may repeat."""
    scatters = re.findall(r'"stablehlo\.scatter".*?\}\) :', module, re.S)
    return [
        scatter
        for scatter in scatters
        if "unique_indices = true" not in scatter and re.search(r"stablehlo\.add.*f32", scatter)
    ]
