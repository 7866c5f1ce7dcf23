# The published numbers, on simulated time: mcplimit test tests
policy: ../policy.yaml
callers:
  visitor: {address: 192.0.2.1}
  agent: {connection: c1, client: desk, account: ann}
tests:
  - name: 10 sign-ins a minute for an address, and then 429 with five headers
    as: visitor
    steps:
      - {path: /auth/sign-in, times: 10}
      - path: POST /auth/sign-in
        after: 20s
        expect:
          refused: sign-in
          status: 429
          headers: {RateLimit-Policy: 10;w=60, RateLimit-Limit: 10, RateLimit-Remaining: 0, RateLimit-Reset: 40, Retry-After: 40}
          reply: {.: {error: rate_limited}}
      - {as: {address: 192.0.2.2}, path: /auth/sign-in}
      - {after: 40s, path: /auth/sign-in}

  - name: 30 returns from Google, and 60 other authorization calls
    as: visitor
    steps:
      - {path: /auth/google/callback, times: 30}
      - {path: /auth/google/callback, expect: {refused: google}}
      - {path: POST /auth/token, times: 60}
      - {path: POST /auth/revoke, expect: {refused: authorization}}

  - name: in 3 minutes, 5 email links for an address and 1 for an account
    as: visitor
    steps:
      - {path: POST /auth/email, body: {email: "user{n}@example.com"}, times: 5}
      - {path: POST /auth/email, body: {email: user6@example.com}, expect: {refused: email-link-address, retry_after: 3m}}
      - as: {address: 192.0.2.2}
        path: POST /auth/email
        body: email=USER1@example.com
        expect: {refused: email-link-account, retry_after: 3m}
      - {at: 3m, path: POST /auth/email, body: {email: user1@example.com}}

  - name: a minute's reviews are 30 for an account and 60 for an address
    steps:
      - {as: {address: 192.0.2.1, account: ann}, path: /reviews/7, times: 30}
      - {as: {address: 192.0.2.2, account: ann}, path: /reviews/7, expect: {refused: review-account}}
      - {as: {address: 192.0.2.1, account: bob}, path: /reviews/7, times: 30}
      - {as: {address: 192.0.2.1, account: eve}, path: /reviews/7, expect: {refused: review-address}}

  - name: 120 agent calls a minute for a connection and client
    as: agent
    steps:
      - {tool: contacts.get, times: 120}
      - {method: tools/list, expect: {refused: agent-calls, status: 429, reply: {.: {error: rate_limited}}}}
      - {as: {connection: c1, client: phone}, tool: contacts.get}

  - name: a body has 2 MiB, and a sheet 1,000 rows
    as: agent
    steps:
      - {tool: contacts.import, arguments: {rows: [{$text: 2097000}]}}
      - {tool: contacts.import, arguments: {rows: [{$text: 2MiB}]}, expect: {refused: body, status: 413}}
      - {tool: contacts.import, arguments: {rows: {$list: 1000, $of: row}}}
      - {tool: contacts.import.check, arguments: {rows: {$list: 1001, $of: row}}, expect: {refused: sheets}}

  - name: each tool has its result budget
    as: agent
    steps:
      - {tool: mail.drafts.send, size: 1024}
      - {tool: mail.drafts.send, size: 1025, expect: &failed {refused: results, reply: {result.content.#.text: [Tool call failed.]}}}
      - {tool: actions.cancel, size: 4096}
      - {tool: actions.cancel, size: 4097, expect: *failed}
      - {tool: mail.batch.enqueue, size: 8192}
      - {tool: mail.batch.enqueue, size: 8193, expect: *failed}
      - {tool: jobs.applications.apply, size: 16384}
      - {tool: jobs.applications.apply, size: 16385, expect: *failed}
      - {tool: contacts.create, size: 32768}
      - {tool: contacts.create, size: 32769, expect: *failed}
      - {tool: contacts.list, size: 49152}
      - {tool: contacts.list, size: 49153, expect: *failed}
      - {tool: jobs.apply_batches.list, size: 65536}
      - {tool: jobs.apply_batches.list, size: 65537, expect: *failed}
      - {tool: documents.resumes.get, result: {content: {$text: 100KB}}, expect: {decision: shrunk, says: nextCursor}}

  - name: a cursor has 256 or 512 characters
    as: agent
    steps:
      - {tool: jobs.list, arguments: {cursor: {$text: 256}}}
      - {tool: jobs.list, arguments: {cursor: {$text: 257}}, expect: {refused: cursors}}
      - {tool: contacts.list, arguments: {cursor: {$text: 512}}}
      - {tool: contacts.list, arguments: {cursor: {$text: 513}}, expect: {refused: cursors}}

  - name: a key has 16 to 128 characters
    as: agent
    steps:
      - {tool: bookings.create, arguments: {idempotencyKey: {$text: 15}}, expect: {refused: key-length}}
      - {tool: bookings.create, arguments: {idempotencyKey: {$text: 16}}}
      - {tool: bookings.create, arguments: {idempotencyKey: {$text: 128}}}
      - {tool: bookings.create, arguments: {idempotencyKey: {$text: 129}}, expect: {refused: key-length}}

  - name: a connection, a tool and a key are one change, for ever
    as: agent
    steps:
      - &book {tool: bookings.create, arguments: {idempotencyKey: "0123456789abcdef"}, result: first}
      - {<<: *book, after: 3650d, result: second, expect: {decision: replayed, says: first}}
      - {<<: *book, tool: bookings.cancel}
      - {<<: *book, as: {connection: c2, client: desk}}

  - name: four changes at once, and 30 seconds to start
    as: agent
    steps:
      - {tool: contacts.create, times: 4, takes: 40s}
      - {tool: contacts.create, expect: {refused: changes, waited: 30s}}
      - {tool: contacts.get, expect: {waited: 0s}}
      - {at: 20s, tool: contacts.create, expect: {waited: 20s}}

  - name: a disconnect does not free a change's slot at once
    as: agent
    steps:
      - {tool: contacts.create, times: 4, takes: 1m, leaves: 1s, expect: cancelled}
      - {at: 2s, tool: contacts.create, expect: {waited: 29s}}
