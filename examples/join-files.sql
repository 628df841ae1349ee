-- The join of join-kafka.sql with no broker: it reads two files of Debezium records and prints the changes.
--
--   cdcjoin run examples/join-files.sql
--   curl 'localhost:8080/v1/views/user_domains/rows?user_id=1'

CREATE TABLE users (id BIGINT, firstname STRING, lastname STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/users.json', 'format' = 'debezium-json');

CREATE TABLE domains (id BIGINT, user_id BIGINT, domain_name STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/domains.json', 'format' = 'debezium-json');

CREATE TABLE user_domains (domain_id BIGINT, user_id BIGINT, firstname STRING, lastname STRING, domain_name STRING,
                           PRIMARY KEY (domain_id) NOT ENFORCED)
WITH ('connector' = 'print');

INSERT INTO user_domains
SELECT d.id, d.user_id, u.firstname, u.lastname, d.domain_name
FROM users u INNER JOIN domains d ON u.id = d.user_id;
