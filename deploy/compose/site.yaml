name: hepafed-site
services:
  site:
    extends: { file: common.yaml, service: hepafed }
    command: [site, start, site]
    environment: [HTTPS_PROXY, NO_PROXY]
    healthcheck:
      # Code 3 means that it is up, and that something needs a person's attention.
      test: hepafed site status site --json >/dev/null || [ $$? -eq 3 ]
      interval: 1m
      timeout: 50s
      start_period: 1m
    volumes:
      - state:/var/lib/hepafed
      - ${HEPAFED_EXPORT:?name the folder that holds the export}:/data:ro
      - ${HEPAFED_FILES:?name a folder for the invitation and proposals}:/files:ro
volumes:
  # The keys and the ledger. `docker compose down --volumes` would destroy them.
  state:
