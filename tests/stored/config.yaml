# A config of format version 1, which must keep loading. alerts.json is its audit of a generated log.
extends: loo
data: {user: user_id, item: item_id, time: timestamp}
preprocess:
  - {step: filter, column: event, in: [view, addtocart]}
  - {step: core, users: 3, items: 1}
split:
  validation: none
seed: 1
checks:
  cold-items: {warning: 0.1, error: off}
  future-training: {waive: "Our baselines were published with this split", until: 2099-06-30}
  one-day-users: off
