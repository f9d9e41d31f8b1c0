# Each order with the payment that came within ten minutes, or with nulls if none did.
name: paid-orders

spouts:
  - { id: orders, type: file, options: { path: orders.jsonl, format: jsonl, fields: [order, item, placed] } }
  - { id: payments, type: file, options: { path: payments.jsonl, format: jsonl, fields: [id, for, amount, at] } }

bolts:
  # The payment service sometimes sends a record twice.
  - { id: unique, type: dedupe, options: { by: [id], lifetime: 1h } }
  - id: paid
    type: join
    parallelism: 2
    options:
      kind: left
      left: orders
      by: [order]
      time: placed
      right: unique
      right_by: [for]
      right_time: at
      after: 10m
      lag: 1m
      select: { item: orders.item, paid: unique.amount }
  - { id: out, type: print }

streams:
  - { from: payments, to: unique, grouping: { type: FIELDS, args: [id] } }
  - { from: orders, to: paid, grouping: { type: FIELDS, args: [order] } }
  - { from: unique, to: paid, grouping: { type: FIELDS, args: [for] } }
  - { from: paid, to: out, grouping: { type: GLOBAL } }
