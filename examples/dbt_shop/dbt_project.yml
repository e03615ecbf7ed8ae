name: shop
profile: shop

vars:
  # The seeds are history, so the example replays it: move this date on to enrol another wave.
  today: "2026-03-01"
  # The orders are complete up to here. Users whose 28 days end later wait for a later run.
  loaded_through: "2026-05-01"

models:
  shop:
    +materialized: table

seeds:
  shop:
    users:
      +column_types: {signed_up: date}
    orders:
      +column_types: {ordered_on: date, spend: "decimal(8, 2)"}
