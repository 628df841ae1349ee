-- Adds to each visit its user's name as it stands at that moment. The visits are not stored, and a later rename does
-- not rewrite them.
--
--   cdcjoin run examples/enrichment.sql

CREATE TABLE users (id BIGINT, firstname STRING, lastname STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'filesystem', 'path' = 'examples/data/users.json', 'format' = 'debezium-json');

CREATE TABLE visits (visited_at TIMESTAMP(0), user_id BIGINT, page STRING, seen_at AS PROCTIME())
WITH ('connector' = 'filesystem', 'path' = 'examples/data/visits.csv', 'format' = 'csv');

CREATE TABLE named_visits (visited_at TIMESTAMP(0), page STRING, visitor STRING)
WITH ('connector' = 'print');

INSERT INTO named_visits
SELECT v.visited_at, v.page, COALESCE(u.firstname || ' ' || u.lastname, 'unknown')
FROM visits v LEFT JOIN users FOR SYSTEM_TIME AS OF v.seen_at AS u ON v.user_id = u.id;
