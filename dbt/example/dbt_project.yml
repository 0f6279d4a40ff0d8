name: shop
profile: shop
config-version: 2

flags:
  send_anonymous_usage_stats: false
