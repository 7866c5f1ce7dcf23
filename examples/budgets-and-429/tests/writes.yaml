# The write tools that the page names or counts.
policy: ../policy.yaml
callers:
  agent: {connection: c1, client: desk, account: ann}
tests:
  - name: the application writes other than import have 4,096 bytes
    as: agent
    steps:
      - {tool: jobs.applications.update, size: 4096}
      - {tool: jobs.applications.update, size: 4097, expect: {refused: results}}
      - {tool: jobs.applications.create, size: 4097, expect: {refused: results}}
      - {tool: jobs.applications.archive, arguments: {idempotencyKey: {$text: 16}}, size: 4097, expect: {refused: results}}
      - {tool: jobs.applications.import, size: 32768}

  - name: a write takes a key unless the page lists it as an exception
    as: agent
    steps:
      - {tool: mail.thank_you.send, expect: {refused: key-length}}
      - {tool: contacts.tags.add, expect: {refused: key-length}}
      - {tool: jobs.applications.update}
      - {tool: mail.drafts.send}
      - {tool: actions.cancel}
