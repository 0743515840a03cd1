-- The tables that the top-level mapping.yaml and `make demo` use.

CREATE TABLE tb_member (
  id          BIGINT PRIMARY KEY AUTO_INCREMENT,
  username    VARCHAR(50) NOT NULL UNIQUE,
  password    VARCHAR(100) NOT NULL DEFAULT '',
  email       VARCHAR(100),
  balance     DECIMAL(10, 2) NOT NULL DEFAULT 0,
  create_time DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,
  deleted_at  DATETIME
) CHARSET utf8mb4;

INSERT INTO tb_member (id, username, email, balance, create_time, deleted_at) VALUES
  (1, 'bob', 'bob@example.com', 12.50, '2019-11-20 14:05:00', NULL),
  (2, 'cho', NULL, 0.00, '2020-01-07 08:00:00', NULL),
  (3, 'dev', 'dev@example.com', 3.10, '2020-02-11 17:45:00', '2021-06-30 12:00:00'),
  (7, 'ann', 'ann@example.com', 99.90, '2020-05-01 09:30:00', NULL);

CREATE TABLE person (
  id   INT PRIMARY KEY AUTO_INCREMENT,
  name VARCHAR(50) NOT NULL,
  age  INT NOT NULL
) CHARSET utf8mb4;

INSERT INTO person VALUES (1, 'Ada', 24), (2, 'Ben', 45), (3, 'Cleo', 31);

CREATE TABLE product (
  id    INT PRIMARY KEY AUTO_INCREMENT,
  name  VARCHAR(100) NOT NULL,
  price DECIMAL(10, 2) NOT NULL
) CHARSET utf8mb4;

INSERT INTO product VALUES (1, 'Kettle', 24.90), (2, 'Teapot', 18.00), (3, 'Mug', 6.50);

CREATE TABLE purchase (
  id         INT PRIMARY KEY AUTO_INCREMENT,
  member_id  BIGINT NOT NULL,
  product_id INT NOT NULL,
  quantity   INT NOT NULL,
  FOREIGN KEY (member_id) REFERENCES tb_member (id),
  FOREIGN KEY (product_id) REFERENCES product (id)
);

INSERT INTO purchase VALUES (1, 7, 1, 1), (2, 7, 3, 4), (3, 1, 2, 1);
