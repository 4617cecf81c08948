SELECT now FROM hotrow_clock
