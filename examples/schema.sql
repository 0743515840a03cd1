-- The tables of the before-and-after programs. DATETIME columns are in UTC.

CREATE TABLE tb_member (
  id              BIGINT PRIMARY KEY,
  username        VARCHAR(50) NOT NULL,
  password        VARCHAR(64) NOT NULL,
  phone           VARCHAR(20),
  email           VARCHAR(100),
  create_time     DATETIME NOT NULL,
  update_time     DATETIME NOT NULL,
  last_login_time DATETIME,
  integral        DOUBLE NOT NULL,
  money           VARCHAR(20) NOT NULL
) CHARSET utf8mb4;

INSERT INTO tb_member VALUES
  (1, 'ann', 'hash-1', '555-0101', 'ann@example.com', '2020-05-01 09:30:00', '2021-01-02 03:04:05', '2024-02-29 23:59:59', 12.5, '100.10'),
  (2, 'zoë', 'hash-2', '555-0102', 'zoe@example.com', '2020-06-01 00:00:00', '2020-06-01 00:00:00', NULL, 0, '0.00'),
  (3, 'cai', 'hash-3', '555-0103', 'cai@example.com', '2020-07-01 12:00:00', '2020-07-01 12:00:00', NULL, 300, '7.00');

CREATE TABLE person (
  id   INT PRIMARY KEY,
  name VARCHAR(50) NOT NULL,
  age  INT NOT NULL,
  rmb  DECIMAL(10, 2) NOT NULL
);

INSERT INTO person VALUES (1, 'ann', 24, 10.50), (2, 'bob', 45, 0), (3, 'cai', 31, 999.99);

CREATE TABLE coupon (
  code        VARCHAR(20) PRIMARY KEY,
  percent     INT NOT NULL,
  valid_until DATETIME NOT NULL
);

INSERT INTO coupon VALUES
  ('WELCOME', 10, UTC_TIMESTAMP() + INTERVAL 30 DAY),
  ('FLASH', 40, UTC_TIMESTAMP() + INTERVAL 20 MINUTE),
  ('BYGONE', 25, UTC_TIMESTAMP() - INTERVAL 1 DAY);
