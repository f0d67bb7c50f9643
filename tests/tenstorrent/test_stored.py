def test_pickles_of_format_version_1_open(check_stored):
    check_stored("version1-tenstorrent")
