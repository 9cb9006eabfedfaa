name: hepafed-coordinator
services:
  coordinator:
    extends: { file: common.yaml, service: hepafed }
    command: [coordinator, start, consortium]
    ports: ["${HEPAFED_PORT:-8443}:${HEPAFED_PORT:-8443}"]
    healthcheck:
      # Code 3 means that it is up, and that something needs a person's attention.
      test: hepafed coordinator status consortium --json >/dev/null || [ $$? -eq 3 ]
      interval: 1m
      timeout: 50s
      start_period: 1m
    volumes:
      - state:/var/lib/hepafed
      - ${HEPAFED_FILES:?name a folder for studies, proposals and results that user 10001 can write}:/files
volumes:
  state:
