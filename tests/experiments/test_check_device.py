"""The device check really trains and compares both models here, but its timings are stand-ins."""

from unittest import mock

import numpy as np

from experiments import benchmark, check_device


def test_it_passes_on_four_devices_and_fails_on_a_wrong_model(monkeypatch, capsys):
    def training_rate(corpus, options, seconds):
        return {"pairs/s": {256: 5.0, 512: 9.5, 2048: 10.0}[options.batch_words]}

    def fit_twice(data, options):
        return {"s": {1024: 3.0, 4096: 2.0, 16_384: 1.0}[options.block_cells]}

    monkeypatch.setattr(benchmark, "training_rate", training_rate)
    monkeypatch.setattr(benchmark, "fit_twice", fit_twice)
    with mock.patch.object(check_device, "_compare", wraps=check_device._compare) as compare:
        assert check_device.run(shrink=20)
    printed = capsys.readouterr().out
    assert "no GPU or TPU" in printed and printed.count("agrees") == 5
    assert "batch_words=512\n" in printed and "block_cells=16384\n" in printed

    on_device, on_cpu = compare.call_args.args
    wrong = on_device._replace(sense_losses=np.nan, entity_cosines=on_device.entity_cosines[::-1])
    checks = check_device._compare(wrong, on_cpu)
    assert [check.passed for check in checks] == [True, False, False, True, True]
