# cdcjoin alone, against your own Kafka:
#
#   KAFKA_BROKERS=broker:9092 JOB=./my-job.sql CDCJOIN_TOKEN=... docker compose -f compose.standalone.yaml up
#
# Add to `environment` every other ${NAME} that your job file uses.
services:
  cdcjoin:
    build: {context: .., dockerfile: docker/Dockerfile}
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    environment:
      KAFKA_BROKERS: ${KAFKA_BROKERS:?set it to your brokers, as HOST:PORT}
      CDCJOIN_TOKEN: ${CDCJOIN_TOKEN:?set it to the bearer token that HTTP clients must send}
    volumes:
      - ${JOB:-./job.sql}:/etc/cdcjoin/job.sql:ro
      - standalone-state:/var/lib/cdcjoin

volumes:
  standalone-state:
