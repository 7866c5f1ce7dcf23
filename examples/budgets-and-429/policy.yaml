# yaml-language-server: $schema=../../docs/policy.schema.json
# A connector that refuses with HTTP 429, limits its sign-in pages, gives each
# tool a result budget and makes its writes safe to retry.
# The paths and most tool names are placeholders: put in your own.
name: budgets-and-429
endpoints: [/mcp]
identity:
  connection: {claim: sid}
  client: {claim: client_id}
  account: {claim: sub}
  reviewer:  # Reviews are in a browser, which has a session cookie and no token.
    - {identity: account}
    - {header: cookie, pattern: '(?:^|;\s*)session=([^;]+)', default: signed-out}
  recipient: {body: email, lower: true}
refusals:
  limited: {http: {status: 429, body: {error: rate_limited}}}
  failed: {tool_error: {text: Tool call failed.}}
rules:
  - {name: sign-in, paths: [/auth/sign-in], per: [address], rate: 10/minute, refusal: limited}
  - {name: google, paths: [/auth/google/callback], per: [address], rate: 30/minute, refusal: limited}
  - {name: email-link-address, paths: [POST /auth/email], per: [address], rate: 5/3m, refusal: limited}
  - {name: email-link-account, paths: [POST /auth/email], per: [recipient], rate: 1/3m, refusal: limited}
  - name: authorization
    paths: [/auth/*]
    except: {paths: [/auth/sign-in, /auth/google/callback, POST /auth/email]}
    per: [address]
    rate: 60/minute
    refusal: limited
  - {name: review-address, paths: [/reviews/*], per: [address], rate: 60/minute, refusal: limited}
  - name: review-account
    paths: [/reviews/*]
    except: {when: {reviewer: signed-out}}  # they have no account, and would otherwise share one by their address
    per: [reviewer]
    rate: 30/minute
    refusal: limited
  - {name: agent-calls, methods: [tools/*, resources/*, prompts/*], per: [connection, client], rate: 120/minute, refusal: limited}

  - {name: body, body: 2MiB}
  - name: sheets
    tools: [contacts.import*, jobs.applications.import*]
    bounds: {rows: {max_items: 1000}}
  - name: cursors
    bounds: {cursor: {max_length: 256}}
    overrides:
      - {tools: [contacts.*], bounds: {cursor: {max_length: 512}}}

  - name: results
    result: 16384
    refusal: failed
    overrides:
      - {tools: [mail.drafts.send], result: 1024}
      - tools: [
          bookings.create, bookings.update, bookings.confirm, bookings.reschedule, bookings.cancel,
          mail.thank_you.send, mail.outreach.update, profile.update, profile.job_search_stage.update,
          contacts.notes.update, contacts.tags.add, contacts.tags.remove, contacts.outcome.update,
          campaigns.create, campaigns.update, jobs.applications.archive]
        result: 4096
      - tools: [jobs.applications.create, jobs.applications.update, actions.cancel, profile.job_search_stage.get, mail.outreach.get]
        result: 4096
      - {tools: [mail.batch.enqueue, contacts.update.get], result: 8192}
      - tools: [contacts.create, contacts.bulk_create, contacts.update, contacts.research.start, documents.section.update, contacts.import*, jobs.applications.import*]
        result: 32768
      - {tools: [contacts.list, contacts.get, contacts.search], result: 49152}
      - tools: [documents.resumes.get, documents.jobs.get]
        result: 65536
        fragments: {field: content, argument: cursor, next: nextCursor}
      - {tools: [documents.resumes.generate, documents.jobs.tailor, jobs.apply_batches.list], result: 65536}

  - name: key-length
    tools: &keyed [
      bookings.create, bookings.update, bookings.confirm, bookings.reschedule, bookings.cancel,
      mail.thank_you.send, mail.outreach.update, profile.update, profile.job_search_stage.update,
      contacts.notes.update, contacts.tags.add, contacts.tags.remove, contacts.outcome.update,
      campaigns.create, campaigns.update, jobs.applications.archive, contacts.update, contacts.research.start]
    bounds: {idempotencyKey: {required: true, min_length: 16, max_length: 128}}
  - {name: once, tools: *keyed, per: [connection], idempotency: {argument: idempotencyKey}, keep: forever}
  - name: changes
    tools: [
      "*.create", "*.bulk_create", "*.update", "*.confirm", "*.reschedule", "*.cancel", "*.archive", "*.add", "*.remove",
      "*.send", "*.enqueue", "*.import", "*.apply", "*.start", "*.generate", "*.tailor"]
    per: [connection]
    concurrency: 4
    wait: 30s    # after this long in the queue it is refused, and the server never sees it
    linger: 30s  # a disconnect does not stop a change, so it does not free its slot at once
