-- Fills an indexed table.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, amount INTEGER);
CREATE INDEX by_customer ON orders (customer);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 200000)
INSERT INTO orders SELECT n, printf('customer %d', n * 7919 % 5003), n % 97 FROM numbers;
SELECT count(*), max(total) FROM (SELECT sum(amount) AS total FROM orders GROUP BY customer);
