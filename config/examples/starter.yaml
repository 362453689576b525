# A tracegrade suite. Put your own agent's requests and tools in place of these, then:
#   tracegrade check suite.yaml            finds mistakes
#   tracegrade serve --suite suite.yaml    receives spans and grades them
name: my-agent
version: "1"
# services: [my-agent]       # the service.name values to grade; by default, all

# tools:
#   get_order: {fails_if: {$regex: "^Error"}}   # for a tool that fails only in its result

# A scenario is a kind of request. Coverage is the share of traces that match at least one.
scenarios:
  - id: refund
    description: The customer wants money back.
    match:                   # any one matcher suffices
      examples:              # five to ten, in your users' words
        - I want a refund for my order
        - Can I get my money back?
        - It arrived broken, please refund it
        - I was charged twice, reverse one payment
        - I sent it back and would like to be refunded
      keywords: [refund]     # whole words or phrases, in any letter case
      # regex: 'money\s+back'
      # python: matchers.py:is_refund    # takes the trajectory, returns True or False
      # attributes: {channel: web}       # must hold as well
    assertions:              # judged once for the whole conversation
      - id: refunded
        must_call: {tool: issue_refund, args: {amount: {$lte: 500}}}
      - id: says-amount
        depends_on: [refunded]           # skipped unless that one passed
        output: {regex: '\d+\.\d\d'}

  - id: order_status
    description: The customer asks where an order is.
    match:
      examples:
        - Where is my order?
        - What is the status of my order?
        - Has my parcel shipped yet?
        - When will my order arrive?
        - The tracking has not moved for days
    assertions:
      - {id: looked-up, must_call: get_order}
      - {id: no-refund, must_not_call: issue_refund}

# Invariants run on every trace, whether or not it matches a scenario.
invariants:
  - id: verify-before-refund
    severity: critical       # critical, high, medium (the default) or low
    precedes: {first: verify_identity, then: issue_refund}
  - {id: fast-enough, severity: low, response_time: {max_ms: 30000}}
  - {id: token-budget, severity: low, token_limit: {max: 50000}}

# gate:                      # for `tracegrade gate`, which otherwise needs a baseline to judge a rate
#   thresholds: {success_rate: 0.9}
