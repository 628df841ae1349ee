-- The routing of routing-print.sql from one CSV topic to four. One transaction covers all of them.
--
--   kcat -b localhost:9092 -t events -P < examples/data/events.csv
--   cdcjoin run examples/routing-kafka.sql

CREATE TABLE events (id INT, name STRING, probe STRING)
WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'csv',
      'properties.bootstrap.servers' = 'localhost:9092', 'scan.startup.mode' = 'earliest-offset');

CREATE TABLE sink_sp WITH ('topic' = 'events_sp') LIKE events;
CREATE TABLE sink_mn WITH ('topic' = 'events_mn') LIKE events;
CREATE TABLE sink_vr WITH ('topic' = 'events_vr') LIKE events;
CREATE TABLE sink_default WITH ('topic' = 'events_default') LIKE events;

EXECUTE STATEMENT SET BEGIN
    INSERT INTO sink_sp SELECT id, UPPER(name), probe FROM events WHERE probe = 'sp';
    INSERT INTO sink_mn SELECT id, SUBSTRING(name FROM 1 FOR 3), probe FROM events WHERE probe = 'mn';
    INSERT INTO sink_vr SELECT id, REPLACE(name, ' ', '_'), probe FROM events WHERE probe = 'vr';
    -- NOT IN alone would lose the rows with no probe.
    INSERT INTO sink_default SELECT id, REGEXP_REPLACE(name, '[0-9]+', '#'), probe FROM events
    WHERE probe IS NULL OR probe NOT IN ('sp', 'mn', 'vr');
END;
