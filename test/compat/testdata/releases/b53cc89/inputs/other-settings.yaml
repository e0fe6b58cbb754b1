# The keys that cannot go with those in every-setting.yaml.
balancing-label: [example.com/compared]
