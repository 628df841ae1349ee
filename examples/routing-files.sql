-- The routing of routing-print.sql from a CSV topic to files, in a folder for each day of the records' timestamps:
-- output/sp/dt=2024-05-01/part-....csv. A file appears when it is a minute old, or when the job stops.
--
--   kcat -b localhost:9092 -t events -P < examples/data/events.csv
--   cdcjoin run examples/routing-files.sql

CREATE TABLE events (id INT, name STRING, probe STRING,
                     sent_at TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
                     dt AS DATE_FORMAT(sent_at, 'yyyy-MM-dd'))
WITH ('connector' = 'kafka', 'topic' = 'events', 'format' = 'csv',
      'properties.bootstrap.servers' = 'localhost:9092', 'scan.startup.mode' = 'earliest-offset');

CREATE TABLE sink_default (id INT, name STRING, probe STRING, dt STRING) PARTITIONED BY (dt)
WITH ('connector' = 'filesystem', 'path' = 'output/default', 'format' = 'csv',
      'sink.rolling-policy.rollover-interval' = '1 min',
      'sink.partition-commit.policy.kind' = 'success-file');
CREATE TABLE sink_sp WITH ('path' = 'output/sp') LIKE sink_default;
CREATE TABLE sink_mn WITH ('path' = 'output/mn') LIKE sink_default;
CREATE TABLE sink_vr WITH ('path' = 'output/vr') LIKE sink_default;

EXECUTE STATEMENT SET BEGIN
    INSERT INTO sink_sp SELECT id, UPPER(name), probe, dt FROM events WHERE probe = 'sp';
    INSERT INTO sink_mn SELECT id, SUBSTRING(name FROM 1 FOR 3), probe, dt FROM events WHERE probe = 'mn';
    INSERT INTO sink_vr SELECT id, REPLACE(name, ' ', '_'), probe, dt FROM events WHERE probe = 'vr';
    -- NOT IN alone would lose the rows with no probe.
    INSERT INTO sink_default SELECT id, REGEXP_REPLACE(name, '[0-9]+', '#'), probe, dt FROM events
    WHERE probe IS NULL OR probe NOT IN ('sp', 'mn', 'vr');
END;
