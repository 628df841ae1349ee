-- The example's tables. They keep PostgreSQL's default replica identity.
CREATE TABLE users (id bigint PRIMARY KEY, firstname text, lastname text);
CREATE TABLE domains (id bigint PRIMARY KEY, user_id bigint, domain_name text);

INSERT INTO users VALUES (1, 'Egor', 'Myasnik'), (2, 'Pavel', 'Hvastun'), (3, 'Mitya', 'Volk');
INSERT INTO domains VALUES (1, 1, 'Approval'), (2, 1, 'Rejection'), (3, 1, 'Stoppage'), (4, 3, 'Cancellation');
