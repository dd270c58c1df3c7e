-- Work for H2: inserts into indexes, a join, grouping and sorting.
CREATE TABLE customer(id INT PRIMARY KEY, name VARCHAR(40), city INT) AS
  SELECT x, 'customer ' || (x * 7919 % 10007), x % 97 FROM SYSTEM_RANGE(1, 10000);
CREATE TABLE sale(id INT PRIMARY KEY, customer INT, price DECIMAL(9, 2));
CREATE INDEX ON sale(customer);
INSERT INTO sale SELECT x, 1 + x * 31 % 10000, x * 17 % 5000 / 7.0 FROM SYSTEM_RANGE(1, 60000);
SELECT c.city, r.x, SUM(s.price), MAX(c.name) FROM SYSTEM_RANGE(1, 15) r, customer c, sale s
  WHERE s.customer = c.id GROUP BY c.city, r.x ORDER BY 3;
SELECT COUNT(*) FROM customer a, customer b WHERE a.id <= 400 AND b.name LIKE '%' || a.city || '%' AND a.name < b.name;
UPDATE sale SET price = price + 1, customer = 10001 - customer;
