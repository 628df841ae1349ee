-- Routes each row to the sink for its probe, or to a default one, and changes its name on the way.
--
--   cdcjoin run examples/routing-print.sql

CREATE VIEW events AS SELECT * FROM (VALUES
    (1, 'Egor Myasnik', 'sp'),
    (2, 'Pavel Hvastun', 'mn'),
    (3, 'Mitya Volk', 'vr'),
    (4, 'Agent 007', 'xx'),
    (5, 'Nobody', CAST(NULL AS STRING))
) AS t (id, name, probe);

CREATE TABLE sink_default (id INT, name STRING, probe STRING)
WITH ('connector' = 'print', 'print-identifier' = 'default');
CREATE TABLE sink_sp WITH ('print-identifier' = 'sp') LIKE sink_default;
CREATE TABLE sink_mn WITH ('print-identifier' = 'mn') LIKE sink_default;
CREATE TABLE sink_vr WITH ('print-identifier' = 'vr') LIKE sink_default;

EXECUTE STATEMENT SET BEGIN
    INSERT INTO sink_sp SELECT id, UPPER(name), probe FROM events WHERE probe = 'sp';
    INSERT INTO sink_mn SELECT id, SUBSTRING(name FROM 1 FOR 3), probe FROM events WHERE probe = 'mn';
    INSERT INTO sink_vr SELECT id, REPLACE(name, ' ', '_'), probe FROM events WHERE probe = 'vr';
    -- NOT IN alone would lose the rows with no probe.
    INSERT INTO sink_default SELECT id, REGEXP_REPLACE(name, '[0-9]+', '#'), probe FROM events
    WHERE probe IS NULL OR probe NOT IN ('sp', 'mn', 'vr');
END;
