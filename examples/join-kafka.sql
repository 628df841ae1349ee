-- Joins two Debezium topics, and publishes the join's changes to a third. It runs unchanged on Flink.
--
--   cdcjoin run examples/join-kafka.sql
--   curl 'localhost:8080/v1/views/user_domains/rows?user_id=1'

CREATE TABLE users (id BIGINT, firstname STRING, lastname STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'kafka', 'topic' = 'users_topic', 'format' = 'debezium-json',
      'properties.bootstrap.servers' = 'localhost:9092', 'scan.startup.mode' = 'earliest-offset');

CREATE TABLE domains (id BIGINT, user_id BIGINT, domain_name STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'kafka', 'topic' = 'domains_topic', 'format' = 'debezium-json',
      'properties.bootstrap.servers' = 'localhost:9092', 'scan.startup.mode' = 'earliest-offset');

CREATE TABLE user_domains (domain_id BIGINT, user_id BIGINT, firstname STRING, lastname STRING, domain_name STRING,
                           PRIMARY KEY (domain_id) NOT ENFORCED)
WITH ('connector' = 'kafka', 'topic' = 'user_domains', 'value.format' = 'debezium-json',
      'key.format' = 'json', 'key.fields' = 'domain_id',  -- Flink needs these two; here they are the default.
      'properties.bootstrap.servers' = 'localhost:9092');

INSERT INTO user_domains
SELECT d.id, d.user_id, u.firstname, u.lastname, d.domain_name
FROM users u INNER JOIN domains d ON u.id = d.user_id;
