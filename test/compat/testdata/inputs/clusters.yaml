# Every key of the --clusters file. The test fills in the variables.
providers:
- {name: kwok, address: "$PROVIDER", allow-plaintext: true}
- name: unused
  address: "$NOWHERE"
  tls-cert-file: "$CERT"
  tls-key-file: "$KEY"
  tls-ca-file: "$CA"
  tls-server-name: unused
clusters:
- name: compat
  providers: [{name: kwok, groups: [g*, batch]}]
  settings: {scan-interval: 1s}
