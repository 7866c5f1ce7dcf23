openapi: 3.0.3
info:
  title: The admin API of mcplimit
  version: "1"
  description: |
    Served at `serve --admin`. With a shared store, any replica answers for all of them.

    A request needs the admin token, unless it comes from the same machine and is addressed to 127.0.0.1 or localhost.
    A browser's POST from another site is refused with 403. Errors are plain text.
servers: [{url: "http://127.0.0.1:9003"}]
security: [{token: []}, {}]

paths:
  /usage:
    post:
      operationId: usage
      summary: Read a caller's allowances, balances and blocks. It charges nothing.
      requestBody: {$ref: "#/components/requestBodies/Query"}
      responses:
        "200": {$ref: "#/components/responses/Report"}
        default: {$ref: "#/components/responses/Error"}
  /reset:
    post:
      operationId: reset
      summary: Give a caller back what they have used. The answer shows the counters as they were.
      requestBody: {$ref: "#/components/requestBodies/Query"}
      responses:
        "200": {$ref: "#/components/responses/Report"}
        default: {$ref: "#/components/responses/Error"}
  /grant:
    post:
      operationId: grant
      summary: Add to a balance, or to this period of a quota.
      requestBody: {$ref: "#/components/requestBodies/AdjustQuery"}
      responses:
        "200": {$ref: "#/components/responses/AdjustReport"}
        default: {$ref: "#/components/responses/Error"}
  /charge:
    post:
      operationId: charge
      summary: Take from a balance or a quota, for use that did not pass the proxy.
      requestBody: {$ref: "#/components/requestBodies/AdjustQuery"}
      responses:
        "200": {$ref: "#/components/responses/AdjustReport"}
        default: {$ref: "#/components/responses/Error"}
  /block:
    post:
      operationId: block
      summary: Refuse a caller's calls under every policy, and cancel those that are followed.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/BlockQuery"}}}
      responses:
        "200": {$ref: "#/components/responses/BlockReport"}
        default: {$ref: "#/components/responses/Error"}
  /unblock:
    post:
      operationId: unblock
      summary: Lift the block on exactly this caller. The answer is empty if there was none.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/UnblockQuery"}}}
      responses:
        "200": {$ref: "#/components/responses/BlockReport"}
        default: {$ref: "#/components/responses/Error"}
  /blocks:
    get:
      operationId: listBlocks
      summary: List the blocks that are in force.
      responses:
        "200": {$ref: "#/components/responses/BlockReport"}
        default: {$ref: "#/components/responses/Error"}
  /top:
    get:
      operationId: top
      summary: List who uses most, from the policy's meter. Without since and until it covers 24 hours.
      parameters:
        - $ref: "#/components/parameters/policy"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - name: by
          in: query
          description: calls, refusals, failures, bytes, or a rule's name for what it charged.
          schema: {type: string, default: calls}
        - name: per
          in: query
          description: Identities of the meter, with commas between them. By default, those that name a caller.
          schema: {type: string}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 10000, default: 20}}
      responses:
        "200":
          description: The rows, highest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Top"}}}
        default: {$ref: "#/components/responses/Error"}
  /export:
    get:
      operationId: export
      summary: Stream one row for each hour and combination. A response that breaks off is incomplete.
      parameters:
        - $ref: "#/components/parameters/policy"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - {name: format, in: query, schema: {type: string, enum: [csv, cloudevents], default: csv}}
        - name: source
          in: query
          description: The source of the CloudEvents, on which their ids depend. Give each store its own. By default /mcplimit/POLICY.
          schema: {type: string}
      responses:
        "200":
          description: CSV with a row of names, or one CloudEvent on each line.
          content:
            text/csv: {schema: {type: string}}
            application/x-ndjson: {}
        default: {$ref: "#/components/responses/Error"}
  /sync:
    post:
      operationId: sync
      summary: Drop the kept tool lists of one policy, or of all.
      parameters: [{$ref: "#/components/parameters/policy"}]
      responses:
        "200":
          description: How many lists this replica had.
          content: {application/json: {schema: {$ref: "#/components/schemas/SyncResult"}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: describe
      summary: This description.
      responses:
        "200": {description: The file., content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: What serve was given as --admin-token.}

  parameters:
    policy: {name: policy, in: query, description: The policy's name., schema: {type: string}}
    since:
      name: since
      in: query
      description: A date in UTC, a time in RFC 3339, or a duration before now. It is rounded down to the hour.
      schema: {type: string}
    until:
      name: until
      in: query
      description: The first moment that is left out, written and rounded like since. By default, nothing is left out.
      schema: {type: string}

  requestBodies:
    Query:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/Query"}}}
    AdjustQuery:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/AdjustQuery"}}}

  responses:
    Report:
      description: The caller's counters.
      content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
    AdjustReport:
      description: The change is durable.
      content: {application/json: {schema: {$ref: "#/components/schemas/AdjustReport"}}}
    BlockReport:
      description: The blocks.
      content: {application/json: {schema: {$ref: "#/components/schemas/BlockReport"}}}
    Error:
      description: |
        400: the query is wrong. 401: the token is needed. 403: another site has sent this. 409: the id was used for
        another change, or a bound is reached. None of these changes anything.
        503: the store has failed, and a change may have been made. Send it again, with the same id if it takes one.
      content: {text/plain: {schema: {type: string}}}

  schemas:
    Values:
      type: object
      description: One or more values for each name.
      additionalProperties: {type: array, items: {type: string}}
      example: {org: [acme]}
    Query:
      type: object
      additionalProperties: false
      properties:
        rules: {type: array, items: {type: string}, description: Only these rules.}
        policy: &policy {type: string, description: Needed if the filter has several.}
        identities: {$ref: "#/components/schemas/Values"}
        claims: {$ref: "#/components/schemas/Values"}
        headers: {$ref: "#/components/schemas/Values"}
        tool: &tool {type: string, description: For rules that count per tool.}
        hints: {type: array, items: {type: string}}
        method: {type: string}
        arguments: &arguments {type: string, description: "The tool's arguments, as JSON."}
        path: {type: string}
        body: {type: string}
    AdjustQuery:
      type: object
      additionalProperties: false
      required: [rule, amount]
      properties:
        rule: {type: string, description: A rule with a balance or a quota.}
        amount: {type: integer, format: int64, minimum: 1, maximum: 1000000000000000}
        id: {type: string, maxLength: 256, description: Makes the change count once. Each rule has its own ids.}
        policy: *policy
        identities: {$ref: "#/components/schemas/Values"}
        claims: {$ref: "#/components/schemas/Values"}
        headers: {$ref: "#/components/schemas/Values"}
        tool: *tool
        hints: {type: array, items: {type: string}}
        method: {type: string}
        arguments: *arguments
        path: {type: string}
        body: {type: string}
    BlockQuery:
      type: object
      additionalProperties: false
      description: It stops the callers who have all the values. A secret's value may be its digest.
      properties:
        for: {type: string, example: 1h, description: Without it the block lasts until it is lifted.}
        reason: {type: string, maxLength: 500, description: The caller is told it.}
        policy: &whose {type: string, description: Whose identities are meant. The block holds under every policy.}
        identities: {$ref: "#/components/schemas/Values"}
        claims: {$ref: "#/components/schemas/Values"}
        headers: {$ref: "#/components/schemas/Values"}
        tool: &only {type: string, description: Only the calls of this tool.}
    UnblockQuery:
      type: object
      additionalProperties: false
      properties:
        id: {type: string, description: "The block's id, in place of a caller."}
        policy: *whose
        identities: {$ref: "#/components/schemas/Values"}
        claims: {$ref: "#/components/schemas/Values"}
        headers: {$ref: "#/components/schemas/Values"}
        tool: *only

    Report:
      type: object
      required: [policy, time, counters]
      properties:
        policy: {type: string}
        time: {type: string, format: date-time}
        counters: {type: array, items: {$ref: "#/components/schemas/Counter"}}
        skipped: {type: array, items: {$ref: "#/components/schemas/Skipped"}}
        blocks: {type: array, items: {$ref: "#/components/schemas/Block"}}
        running:
          type: array
          items: {$ref: "#/components/schemas/RunningCall"}
          description: Up to 100 of the calls that this replica is following. It is left out if the query names rules.
    RunningCall:
      type: object
      required: [tool, state, began]
      properties:
        tool: {type: string}
        state: {type: string, enum: [connected, disconnected, task, cancelling]}
        began: {type: string, format: date-time}
        deadline: {type: string, format: date-time}
    Counter:
      type: object
      required: [rule, kind, of, used, allowance]
      properties:
        rule: {type: string}
        kind: {type: string}
        of: {type: string, description: "Whose counter it is, for a person."}
        used: {type: integer, format: int64}
        limit: {type: integer, format: int64, description: Absent if the limit is lifted.}
        remaining: {type: integer, format: int64}
        allowance: {type: string, description: "The limit, for a person."}
        resets_at: {type: string, format: date-time, description: When the oldest of what is used comes back.}
        assumes: {type: array, items: {type: string}, description: "Identities that were not given, and could change the limit."}
        shadow: {type: boolean}
        adjustable: {type: boolean, description: It takes grants and charges.}
        shared: {type: boolean, description: Anybody would have this counter for the same call.}
        overflow: {type: boolean, description: "The rule is past --max-keys, and has no counter of this caller's own."}
    Skipped:
      type: object
      required: [rule, why]
      properties:
        rule: {type: string}
        why: {type: string}
    AdjustReport:
      type: object
      required: [policy, id, applied, counter]
      properties:
        policy: {type: string}
        id: {type: string}
        applied: {type: boolean, description: False if the same change had been made under this id.}
        counter: {$ref: "#/components/schemas/Counter"}
    BlockReport:
      type: object
      required: [blocks]
      properties:
        blocks: {type: array, items: {$ref: "#/components/schemas/Block"}}
    Block:
      type: object
      required: [id, caller, since]
      properties:
        id: {type: string}
        caller: {type: array, items: {$ref: "#/components/schemas/Value"}}
        reason: {type: string}
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
    Value:
      type: object
      required: [name, value]
      properties:
        name: {type: string}
        value: {type: string, description: A secret is shown as its digest.}
    Top:
      type: object
      required: [policy, by, since, until, per, rules, callers, rows]
      properties:
        policy: {type: string}
        by: {type: string}
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
        per: {type: array, items: {type: string}}
        rules: {type: array, items: {type: string}, description: The rules that can charge.}
        callers: {type: integer, description: How many rows there would be without the limit.}
        rows: {type: array, items: {$ref: "#/components/schemas/TopRow"}}
    TopRow:
      type: object
      required: [values, calls, refusals, failures, bytes, charged]
      properties:
        values: {type: array, items: {type: string}, description: One for each name in per.}
        calls: {type: integer, format: int64}
        refusals: {type: integer, format: int64}
        failures: {type: integer, format: int64}
        bytes: {type: integer, format: int64}
        charged: {type: object, additionalProperties: {type: integer, format: int64}, description: By the rule's name.}
    SyncResult:
      type: object
      required: [dropped]
      properties:
        dropped: {type: integer}
