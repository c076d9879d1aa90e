# Other figures than the visible test's, so that editing that test gains nothing.
python3 -c 'from cart import total; assert total([(3, 250), (2, 5)]) == 760'
