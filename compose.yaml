# See "In a container" in docs/reference/operations.md.
services:
  gateway:
    build: .
    user: "10001:10001"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true  # Reaps what scripts leave behind.
    restart: unless-stopped
    stop_grace_period: 12m  # Two minutes past the longest scope `timeout`, so that running actions finish.
    volumes:
      - data:/data
      - ./config:/config:ro  # The folder and not the file, or an edit would not be seen.
    tmpfs:
      - /tmp:mode=1777,size=256m
    ports:
      - 127.0.0.1:8470:8470
      # - 127.0.0.1:2525:2525  # For [smtp], which needs tls_cert and tls_key here.
    environment:  # Where the config names a variable, NAME_FILE names a file with its value.
      GATEWAY_PASSWORD_FILE: /run/secrets/mailbox
      # GATEWAY_CLIENT_SECRET_FILE: /run/secrets/microsoft  # As in client_secret_env.
      # ANTHROPIC_API_KEY_FILE: /run/secrets/anthropic
      # TELEGRAM_TOKEN_FILE: /run/secrets/telegram
      # WHATSAPP_TOKEN_FILE: /run/secrets/whatsapp
      # WHATSAPP_APP_SECRET_FILE: /run/secrets/whatsapp_app
      # WHATSAPP_VERIFY_TOKEN_FILE: /run/secrets/whatsapp_verify
      # GATEWAY_BRIDGE_SECRET_FILE: /run/secrets/bridge
    secrets: [mailbox]
    healthcheck:  # It needs [http]. With tls_cert there, ask over https.
      test: [CMD, python3, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/live'); assert c.getresponse().status == 200"]
      interval: 30s
      timeout: 10s
      start_period: 30s

secrets:
  mailbox:
    file: ./secrets/mailbox

volumes:
  data:
