name: shop
profile: shop

vars:
  # The seeds are history, so the example replays it: move this date on to enrol another wave.
  today: "2026-03-01"

models:
  shop:
    +materialized: table

seeds:
  shop:
    users:
      +column_types: {signed_up: date}
    orders:
      +column_types: {ordered_on: date, spend: "decimal(8, 2)"}
