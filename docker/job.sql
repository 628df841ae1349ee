-- Each domain with its owner's name, kept current on the topic user_domains and at /v1/views/user_domains/rows.
CREATE TABLE users (id BIGINT, firstname STRING, lastname STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'kafka', 'topic' = 'shop.public.users', 'format' = 'debezium-json',
      'properties.bootstrap.servers' = '${KAFKA_BROKERS}');

CREATE TABLE domains (id BIGINT, user_id BIGINT, domain_name STRING, PRIMARY KEY (id) NOT ENFORCED)
WITH ('connector' = 'kafka', 'topic' = 'shop.public.domains', 'format' = 'debezium-json',
      'properties.bootstrap.servers' = '${KAFKA_BROKERS}');

CREATE TABLE user_domains (domain_id BIGINT, user_id BIGINT, firstname STRING, lastname STRING, domain_name STRING,
                           PRIMARY KEY (domain_id) NOT ENFORCED)
WITH ('connector' = 'kafka', 'topic' = 'user_domains', 'value.format' = 'debezium-json',
      'properties.bootstrap.servers' = '${KAFKA_BROKERS}');

INSERT INTO user_domains
SELECT d.id, d.user_id, u.firstname, u.lastname, d.domain_name
FROM users u INNER JOIN domains d ON u.id = d.user_id;
