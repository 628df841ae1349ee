-- Every user, with NULL for one who has no domain. Append a record to either file while it runs to see the changes:
--
--   cdcjoin run examples/left-join.sql
--   echo '{"op":"c","after":{"id":5,"user_id":2,"domain_name":"Renewal"}}' >> examples/data/domains.json

CREATE TABLE users (id BIGINT, firstname STRING, lastname STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/users.json', 'format' = 'debezium-json',
      'source.monitor-interval' = '200 ms');

CREATE TABLE domains (id BIGINT, user_id BIGINT, domain_name STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/domains.json', 'format' = 'debezium-json',
      'source.monitor-interval' = '200 ms');

CREATE TABLE users_and_domains (user_id BIGINT, firstname STRING, domain_id BIGINT, domain_name STRING)
WITH ('connector' = 'print');

INSERT INTO users_and_domains
SELECT u.id, u.firstname, d.id, d.domain_name
FROM users u LEFT JOIN domains d ON u.id = d.user_id;
