: # there is nothing to do
