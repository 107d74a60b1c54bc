DELETE FROM orders WHERE state = 'draft';
ALTER TABLE orders ADD COLUMN note TEXT;
