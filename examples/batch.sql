-- Reads both changelogs to their end, writes the join's final rows as CSV, and exits. It keeps no state.
--
--   cdcjoin run examples/batch.sql
--   cat output/user_domains/*.csv

SET 'execution.runtime-mode' = 'batch';

CREATE TABLE users (id BIGINT, firstname STRING, lastname STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/users.json', 'format' = 'debezium-json');

CREATE TABLE domains (id BIGINT, user_id BIGINT, domain_name STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/domains.json', 'format' = 'debezium-json');

CREATE TABLE user_domains (domain_id BIGINT, owner STRING, domain_name STRING)
WITH ('connector' = 'filesystem', 'path' = 'output/user_domains', 'format' = 'csv',
      'sink.partition-commit.policy.kind' = 'success-file');

INSERT INTO user_domains
SELECT d.id, u.firstname || ' ' || u.lastname, d.domain_name
FROM users u INNER JOIN domains d ON u.id = d.user_id;
