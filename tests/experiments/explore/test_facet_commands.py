"""Each query of facets gives the library's answer."""


def rows(records):
    return [tuple(record.values()) for record in records]


def test_neighbours(ask, shop_folder, shop):
    expected = []
    for facet in [None, *shop.facet_names]:
        heading = facet or "full space"
        expected += [(heading, *match) for match in shop.most_similar("007", facet, 3)]
    assert rows(ask(shop_folder, "neighbours", "007", "--topn=3")["neighbours"]) == expected
    in_one_facet = ask(shop_folder, "neighbors", "=1+1", "--facet=1")["neighbours"]
    assert [row[1:] for row in rows(in_one_facet)] == shop.most_similar("=1+1", 1)


def test_induce_search_and_rank(ask, shop_folder, shop):
    tables = ask(shop_folder, "induce", "NA", "AC/DC live").values()
    assert tuple(rows(table) for table in tables) == shop.induce(["NA", "AC/DC live"])
    matches = ask(shop_folder, "search", "wine", "paris", "--facet", "facet 0")["matches"]
    assert rows(matches) == shop.search("wine paris", 0)
    assert rows(ask(shop_folder, "rank", "wine")["matches"]) == shop.rank_by_word("wine")


def test_the_default_command_lists_each_facets_words(ask, shop_folder, shop):
    assert ask(shop_folder)["facets"][1]["words"] == [word for word, _ in shop.top_words(1)]
    (facet,) = ask(shop_folder, "words", "--best-modelled", "--facet=0")["facets"]
    assert facet["words"] == [word for word, _ in shop.best_modelled_words(0)]
