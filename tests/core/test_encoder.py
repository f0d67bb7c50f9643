import anytile as at


def test_one_encoder_layer(check_encoder_layer):
    with at.device("cpu") as device:
        check_encoder_layer(device)


def test_the_image_filter(example, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["edges.py"])
    example("edges").main()  # it compares its result with NumPy's
    assert "#" in capsys.readouterr().out
