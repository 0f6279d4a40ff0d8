name: shop
profile: shop
config-version: 2
require-dbt-version: ">=1.10.8"    # for "arguments" in schema.yml

flags:
  send_anonymous_usage_stats: false
