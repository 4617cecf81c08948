SELECT item, available FROM stock_parts
