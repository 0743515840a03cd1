-- The proxy's MySQL user in compose.yaml. It reads the shop and the binlog, and can write nothing.
CREATE USER readthrough IDENTIFIED BY 'example';
GRANT SELECT ON shop.* TO readthrough;
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO readthrough;
