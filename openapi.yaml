openapi: 3.1.0
info:
  title: Halfpast
  version: 1.0.0
  summary: Transactional and delayed messages over HTTP and SSE, on PostgreSQL.
  license:
    name: Apache-2.0
    identifier: Apache-2.0
  description: |
    A 2xx to a write means that PostgreSQL has committed it durably.

    - A request body is read as JSON whatever its `Content-Type`, and an empty one means `{}`. An unknown field or query
      parameter is a 400 that names it.
    - Durations are strings with units (`250ms`, `30m`, `7d`). Times are RFC 3339 with a zone; replies use UTC, except
      in a schedule's `upcoming`.
    - Errors are RFC 9457 problems with a stable `code`.
    - Later releases may add fields to replies, and error codes, so a client should bear those that it does not know.
      The other enums are closed.

    Every path is also served under `/ns/{namespace}`, for that namespace. The bare paths are the namespace `default`.

    With access control on, `x-access` on each operation says what it needs: `public`, `any` valid key, the
    `admin-token` itself, or one of the listed actions on the path's topic or producer. Where the path has neither, the action is needed on `*` for both.
    A grant with `groups` counts only where the path names one of those groups, and in lists of groups.

    Every operation but a `GET` is recorded in the audit trail, unless it has `x-audited: false`.
servers:
  - url: http://127.0.0.1:1230
    description: The default address.
security:
  - bearer: []
tags:
  - name: Topics
    description: A topic is a set of queues, each an ordered log.
  - name: Publishing
    description: At once or delayed, one message or many.
  - name: Reading
    description: By cursor, stream, id or key, with no group.
  - name: Groups
    description: A group remembers what its consumers have finished.
  - name: Consuming
    description: Receive and settle.
  - name: Dead letters
    description: Messages that a group gave up on.
  - name: Timers
    description: Pending delayed messages, and cron schedules.
  - name: Transactions
    description: Half messages with check-back.
  - name: Access
    description: Keys, tickets and the audit trail.
  - name: Namespaces
    description: A namespace is a whole Halfpast of its own, under the base URL `/ns/{namespace}`.
  - name: Operations
    description: Health, metrics and this document.
paths:
  /v1/topics:
    get:
      operationId: listTopics
      tags: [ Topics ]
      summary: List topics
      description: By name; only those that the caller may read.
      x-access: any
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/TopicPage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    put:
      operationId: putTopic
      tags: [ Topics ]
      summary: Create or update a topic
      description: Safe on every deploy.
      x-access: admin
      parameters:
        - { $ref: '#/components/parameters/if_none_match' }
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/TopicSettings' }
      responses:
        '200':
          description: Updated.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Topic' }
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Topic' }
        default: { $ref: '#/components/responses/Problem' }
    get:
      operationId: getTopic
      tags: [ Topics ]
      summary: Get a topic
      description: Its settings and counts.
      x-access: read
      responses:
        '200':
          description: The topic.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Topic' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: deleteTopic
      tags: [ Topics ]
      summary: Delete a topic
      description: Deletes its groups, timers and schedules too. With pending timers, unconsumed messages or dead letters it
        needs `force`; with undecided transactions it is always a 409.
      x-access: admin
      parameters:
        - { $ref: '#/components/parameters/force' }
      responses:
        '204': { description: Deleted. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/messages:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    post:
      operationId: publishMessage
      tags: [ Publishing ]
      summary: Publish one message
      description: Creates a missing topic, unless the server forbids that.
      x-access: publish
      x-audited: false
      parameters:
        - { $ref: '#/components/parameters/idempotency_key' }
        - { $ref: '#/components/parameters/traceparent' }
        - { $ref: '#/components/parameters/tracestate' }
        - { $ref: '#/components/parameters/baggage' }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/NewMessage' }
      responses:
        '201':
          description: Committed durably.
          headers:
            Idempotent-Replayed: { $ref: '#/components/headers/IdempotentReplayed' }
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Published' }
        default: { $ref: '#/components/responses/Problem' }
    get:
      operationId: readMessages
      tags: [ Reading ]
      summary: Read without a group
      description: Keeps no state on the server.
      x-access: read
      parameters:
        - { $ref: '#/components/parameters/cursor' }
        - { $ref: '#/components/parameters/start' }
        - { $ref: '#/components/parameters/tags' }
        - { $ref: '#/components/parameters/filter' }
        - { $ref: '#/components/parameters/max' }
        - { $ref: '#/components/parameters/wait' }
        - { $ref: '#/components/parameters/ticket_in_query' }
        - { $ref: '#/components/parameters/last_event_id' }
      responses:
        '200':
          description: Messages, or none when the wait ends.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/ReadResult' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/raw:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    post:
      operationId: publishRaw
      tags: [ Publishing ]
      summary: Publish the request's bytes
      description: They come back in `body` as JSON if sent as JSON, as a string if sent as text or a form and valid UTF-8,
        else in `body_base64`; and byte for byte from `.../messages/{id}/raw`. The `ce-*` headers of a CloudEvent become
        properties of the same names in lower case, decoded once. They never cause a refusal, lose to `property`, and are
        no part of what an idempotency key compares.
      x-access: publish
      x-audited: false
      parameters:
        - name: tag
          in: query
          description: For tag filters.
          schema: { type: string }
        - name: key
          in: query
          description: A business key; may be repeated.
          schema:
            type: array
            items: { type: string }
        - name: property
          in: query
          description: '`name=value`; may be repeated.'
          schema:
            type: array
            items: { type: string }
        - name: order_key
          in: query
          description: Messages that share it go to one queue, in order.
          schema: { type: string }
        - name: delay
          in: query
          description: Deliver after this long.
          schema: { $ref: '#/components/schemas/Duration' }
        - name: deliver_at
          in: query
          description: Deliver at this RFC 3339 time.
          schema: { type: string }
        - name: delay_level
          in: query
          description: 0 to 18.
          schema: { type: integer }
        - name: timer
          in: query
          description: Names a delayed message.
          schema: { $ref: '#/components/schemas/Name' }
        - name: priority
          in: query
          description: On a priority topic.
          schema: { type: integer }
        - name: ttl
          in: query
          description: Groups do not deliver it once it has been in the log for this long.
          schema: { $ref: '#/components/schemas/Duration' }
        - { $ref: '#/components/parameters/idempotency_key' }
        - { $ref: '#/components/parameters/traceparent' }
        - { $ref: '#/components/parameters/tracestate' }
        - { $ref: '#/components/parameters/baggage' }
      requestBody:
        required: false
        content:
          '*/*':
            schema: { type: string, format: binary }
      responses:
        '201':
          description: Committed durably.
          headers:
            Idempotent-Replayed: { $ref: '#/components/headers/IdempotentReplayed' }
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Published' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/publish:
    post:
      operationId: publishBatch
      tags: [ Publishing ]
      summary: Publish, cancel and ack atomically
      description: Needs `publish` on every topic that it names, and `consume` on the topic of every receipt.
      x-access: any
      x-audited: false
      parameters:
        - { $ref: '#/components/parameters/idempotency_key' }
        - { $ref: '#/components/parameters/traceparent' }
        - { $ref: '#/components/parameters/tracestate' }
        - { $ref: '#/components/parameters/baggage' }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/Batch' }
      responses:
        '201':
          description: Committed durably.
          headers:
            Idempotent-Replayed: { $ref: '#/components/headers/IdempotentReplayed' }
          content:
            application/json:
              schema: { $ref: '#/components/schemas/BatchResult' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/stream:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    get:
      operationId: streamMessages
      tags: [ Reading ]
      summary: Stream without a group
      description: Each message is an unnamed event whose `data` is a `Message` and whose `id` is a cursor. A `gap` event says
        that messages were missed. A `cursor` event has no message, and only moves the cursor. While the database is away or
        the node is stopping, the reply is a 200 with `retry:` that closes.
      x-access: read
      parameters:
        - { $ref: '#/components/parameters/cursor' }
        - { $ref: '#/components/parameters/start' }
        - { $ref: '#/components/parameters/tags' }
        - { $ref: '#/components/parameters/filter' }
        - { $ref: '#/components/parameters/max' }
        - { $ref: '#/components/parameters/wait' }
        - { $ref: '#/components/parameters/ticket_in_query' }
        - { $ref: '#/components/parameters/last_event_id' }
      responses:
        '200':
          description: Server-sent events.
          content:
            text/event-stream:
              schema: { type: string }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/messages/{id}:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/id_in_path' }
    get:
      operationId: getMessage
      tags: [ Reading ]
      summary: Find a message by id
      description: A half, scheduled or stored message, with where each group stands.
      x-access: read
      responses:
        '200':
          description: The message, with `state` and `groups`.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Message' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/messages/{id}/raw:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/id_in_path' }
    get:
      operationId: getRawBody
      tags: [ Reading ]
      summary: Download a message's bytes
      description: What was sent to `.../raw`, byte for byte. Of any other message, the bytes of `body_base64`, the text of a
        string whose `content_type` is text or a form, or else `body` as compact JSON.
      x-access: read
      responses:
        '200':
          description: An attachment that no browser will run, whatever the message's `content_type`.
          content:
            application/octet-stream:
              schema: { type: string, format: binary }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/lookup:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    get:
      operationId: lookupMessages
      tags: [ Reading ]
      summary: Find messages by key
      description: Every half, scheduled or stored message with that key or order key, or else with that timer's name.
      x-access: read
      parameters:
        - name: key
          in: query
          description: A key or an order key.
          schema: { type: string }
        - name: timer
          in: query
          description: In place of `key`, the name of a timer, whether it is pending or has fired.
          schema: { type: string }
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: Messages, with `state` and `groups`.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/MessagePage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/groups:
    get:
      operationId: listAllGroups
      tags: [ Groups ]
      summary: List the groups of every topic
      description: By topic and name; only those that the caller may read.
      x-access: any
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/GroupPage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    get:
      operationId: listGroups
      tags: [ Groups ]
      summary: List a topic's groups
      description: By name.
      x-access: read
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/GroupPage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    put:
      operationId: putGroup
      tags: [ Groups ]
      summary: Create or update a group
      description: Safe on every deploy. Creates a missing topic, unless the server forbids that. A changed filter applies to
        messages not yet passed. Setting `push`, and any `PUT` of a push group, needs `admin`.
      x-access: consume
      parameters:
        - { $ref: '#/components/parameters/if_none_match' }
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/GroupSettings' }
      responses:
        '200':
          description: Updated.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        default: { $ref: '#/components/responses/Problem' }
    get:
      operationId: getGroup
      tags: [ Groups ]
      summary: Get a group
      description: Its settings, lag, queues and consumers.
      x-access: read consume
      responses:
        '200':
          description: The group.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: deleteGroup
      tags: [ Groups ]
      summary: Delete a group
      description: With dead letters it needs `force`.
      x-access: admin
      parameters:
        - { $ref: '#/components/parameters/force' }
      responses:
        '204': { description: Deleted. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/seek:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: seekGroup
      tags: [ Groups ]
      summary: Move a group
      description: 'Safe while consumers are live: their receipts and epochs become stale.'
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/SeekRequest' }
      responses:
        '200':
          description: Where it was and is.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/SeekResult' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/pause:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: pauseGroup
      tags: [ Groups ]
      summary: Pause a group
      description: Nothing is delivered; what is in flight can still be settled.
      x-access: admin
      responses:
        '200':
          description: The group.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/resume:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: resumeGroup
      tags: [ Groups ]
      summary: Resume a group
      description: Wakes its waiting consumers.
      x-access: admin
      responses:
        '200':
          description: The group.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/retry-now:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: retryNow
      tags: [ Groups ]
      summary: End every backoff
      description: Retrying and blocked messages become ready.
      x-access: admin
      responses:
        '200':
          description: The group.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/dismiss-loss:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: dismissLoss
      tags: [ Groups ]
      summary: Dismiss lost messages
      description: Ends the health reason `messages_lost`, until more are lost. `expired` does not change.
      x-access: admin
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/LossDismissal' }
      responses:
        '200':
          description: The group.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Group' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/test:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: testPush
      tags: [ Groups ]
      summary: Send a test push
      description: Sends one signed request, about no real message, to a push group's URL. It changes nothing in the group.
      x-access: admin
      x-audited: false
      responses:
        '200':
          description: What came back.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/PushTest' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/rotate-secret:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: rotateGroupSecret
      tags: [ Groups ]
      summary: Give a push group a new secret
      description: During the overlap each push carries the signatures of both the new secret and the one before it.
      x-access: admin
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/SecretRotation' }
      responses:
        '200':
          description: The new secret.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Secret' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/retries:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    get:
      operationId: listRetries
      tags: [ Groups ]
      summary: List what waits for a retry and holds nothing up
      description: By consumer, queue and offset, each with its `attempt`, its `error`, and in `deliver_at` the time of
        the retry. A failing message that holds up a key or a queue is under `blocked`.
      x-access: read consume
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/MessagePage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/blocked:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    get:
      operationId: listBlocked
      tags: [ Groups ]
      summary: List what holds up a key or queue
      description: By consumer, queue and offset.
      x-access: read consume
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Blocked' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/blocked/skip:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: skipBlocked
      tags: [ Groups ]
      summary: Skip blocked messages
      description: They are dead-lettered, and their key or queue goes on.
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/SkipRequest' }
      responses:
        '200':
          description: How many were skipped.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Count' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/receive:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: receiveMessages
      tags: [ Consuming ]
      summary: Receive, by long poll
      description: Returns all that is ready, up to `max`. In `cluster` and `broadcast` it starts at each queue's first
        unsettled message, so what was not committed comes again. A push group answers 409.
      x-access: consume
      x-audited: false
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/ReceiveRequest' }
      responses:
        '200':
          description: Messages, or none when the wait ends.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Received' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/stream:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    get:
      operationId: streamGroup
      tags: [ Consuming ]
      summary: Receive, by SSE
      description: Each delivery is an unnamed event whose `data` is a `Message`; settle it with the other calls.
        `Last-Event-ID` is never a commit. In `cluster` and `broadcast`, a newer stream under the same name ends this
        one with a `replaced` event. A push group answers 409.
      x-access: consume
      parameters:
        - name: consumer
          in: query
          description: Required in `cluster` and `broadcast`.
          schema: { $ref: '#/components/schemas/Name' }
        - name: max_in_flight
          in: query
          description: The stream stops at this many unsettled messages. Default 10.
          schema: { type: integer, minimum: 1 }
        - name: lease
          in: query
          description: In place of the group's.
          schema: { $ref: '#/components/schemas/Duration' }
      responses:
        '200':
          description: Server-sent events.
          content:
            text/event-stream:
              schema: { type: string }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/commit:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: commitOffsets
      tags: [ Consuming ]
      summary: Commit offsets
      description: In `cluster` and `broadcast`. An entry is stale if its epoch is old, the queue is another's, or it is past
        what was delivered.
      x-access: consume
      x-audited: false
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/CommitRequest' }
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/StaleQueues' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/ack:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: ackMessages
      tags: [ Consuming ]
      summary: Settle messages
      description: Each receipt settles its own message and no other.
      x-access: consume
      x-audited: false
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/Receipts' }
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/StaleReceipts' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/nack:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: nackMessages
      tags: [ Consuming ]
      summary: Fail messages
      description: They come again after a backoff, or are dead-lettered or blocked when out of attempts.
      x-access: consume
      x-audited: false
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/NackRequest' }
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/StaleReceipts' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/extend:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: extendLeases
      tags: [ Consuming ]
      summary: Extend leases
      description: For work that takes longer than the lease.
      x-access: consume
      x-audited: false
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/ExtendRequest' }
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/StaleReceipts' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/release:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: releaseMessages
      tags: [ Consuming ]
      summary: Hand messages back
      description: At no cost in attempts. They come again at once, or after `delay`.
      x-access: consume
      x-audited: false
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/ReleaseRequest' }
      responses:
        '200':
          description: Done.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/StaleReceipts' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/dead-letters:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    get:
      operationId: listDeadLetters
      tags: [ Dead letters ]
      summary: List dead letters
      description: Oldest first.
      x-access: read consume
      parameters:
        - name: error
          in: query
          description: A substring of the last error.
          schema: { type: string }
        - name: error_equals
          in: query
          description: The whole of the last error, in place of `error`. Empty, it selects those with no error.
          schema: { type: string }
        - name: search
          in: query
          description: A message's id, key, order key or timer's name. One call looks through 10,000 dead letters, so a page
            may be short or empty, and still have `next_page`.
          schema: { type: string }
        - name: through
          in: query
          description: From an earlier list or dry run. Leaves out all that died after it.
          schema: { type: string }
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: Messages, with `attempt`, `error` and `dead_at`; and `through`.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/MessagePage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/dead-letters/errors:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    get:
      operationId: countDeadLetterErrors
      tags: [ Dead letters ]
      summary: Count dead letters by error
      description: Commonest first.
      x-access: read consume
      responses:
        '200':
          description: The counts.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/ErrorCounts' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/dead-letters/redrive:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: redriveDeadLetters
      tags: [ Dead letters ]
      summary: Redrive dead letters
      description: 'They come to this group alone, with the same id and `redriven: true`, from attempt 1.'
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/DeadLetterSelection' }
      responses:
        '200':
          description: How many.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Count' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/groups/{group}/dead-letters/purge:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/group_in_path' }
    post:
      operationId: purgeDeadLetters
      tags: [ Dead letters ]
      summary: Purge dead letters
      description: They are deleted for good.
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/DeadLetterSelection' }
      responses:
        '200':
          description: How many.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Count' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/timers:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    get:
      operationId: listTimers
      tags: [ Timers ]
      summary: List pending timers
      description: By due time.
      x-access: read
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: Messages, with `timer` and `deliver_at`.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/TimerPage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/timers/{timer}:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/timer_in_path' }
    get:
      operationId: getTimer
      tags: [ Timers ]
      summary: Get a pending timer
      description: A 404 means that it is not pending.
      x-access: read publish
      responses:
        '200':
          description: The message, with `timer` and `deliver_at`.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Message' }
        default: { $ref: '#/components/responses/Problem' }
    patch:
      operationId: moveTimer
      tags: [ Timers ]
      summary: Move a timer
      description: A 404 means that it is not pending.
      x-access: publish
      x-audited: false
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/TimerMove' }
      responses:
        '200':
          description: The message, with its new `deliver_at`.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Message' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: cancelTimer
      tags: [ Timers ]
      summary: Cancel a timer
      description: A 204 means that it will never be delivered; a 404 means that it is not pending.
      x-access: publish
      x-audited: false
      responses:
        '204': { description: Cancelled. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/schedules:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    get:
      operationId: listSchedules
      tags: [ Timers ]
      summary: List schedules
      description: By name.
      x-access: read
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/SchedulePage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/schedules/{schedule}:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/schedule_in_path' }
    put:
      operationId: putSchedule
      tags: [ Timers ]
      summary: Create or update a schedule
      description: It publishes once for each occurrence, however many nodes run, and once after downtime. Its message takes
        no delay.
      x-access: publish
      parameters:
        - { $ref: '#/components/parameters/if_none_match' }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/ScheduleSettings' }
      responses:
        '200':
          description: Updated.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Schedule' }
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Schedule' }
        default: { $ref: '#/components/responses/Problem' }
    get:
      operationId: getSchedule
      tags: [ Timers ]
      summary: Get a schedule
      description: With its next and last occurrence.
      x-access: read publish
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Schedule' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: deleteSchedule
      tags: [ Timers ]
      summary: Delete a schedule
      description: What it has published stays.
      x-access: publish
      responses:
        '204': { description: Deleted. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/schedules/{schedule}/pause:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/schedule_in_path' }
    post:
      operationId: pauseSchedule
      tags: [ Timers ]
      summary: Pause a schedule
      description: It publishes nothing by itself until it is resumed, even after a `PUT`.
      x-access: publish
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Schedule' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/schedules/{schedule}/resume:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/schedule_in_path' }
    post:
      operationId: resumeSchedule
      tags: [ Timers ]
      summary: Resume a schedule
      description: It goes on with its next occurrence. The runs that it missed are not made up.
      x-access: publish
      responses:
        '200':
          description: The schedule.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Schedule' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/schedules/{schedule}/run:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
      - { $ref: '#/components/parameters/schedule_in_path' }
    post:
      operationId: runSchedule
      tags: [ Timers ]
      summary: Run a schedule now
      description: Publishes its message once, even while it is paused. Its next occurrence does not move.
      x-access: publish
      x-audited: false
      parameters:
        - { $ref: '#/components/parameters/idempotency_key' }
      responses:
        '201':
          description: Committed durably.
          headers:
            Idempotent-Replayed: { $ref: '#/components/headers/IdempotentReplayed' }
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Published' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers:
    get:
      operationId: listProducers
      tags: [ Transactions ]
      summary: List producers
      description: By name; only those that the caller may read.
      x-access: any
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/ProducerPage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
    put:
      operationId: putProducer
      tags: [ Transactions ]
      summary: Create or update a producer
      description: 'Safe on every deploy: the secret stays the same. Whoever sets `check_url` is sent the half messages and
        decides them, so `admin` on a producer covers its transactions in every topic.'
      x-access: admin
      parameters:
        - { $ref: '#/components/parameters/if_none_match' }
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/ProducerSettings' }
      responses:
        '200':
          description: Updated.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Producer' }
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Producer' }
        default: { $ref: '#/components/responses/Problem' }
    get:
      operationId: getProducer
      tags: [ Transactions ]
      summary: Get a producer
      description: Its settings and undecided transactions.
      x-access: read publish
      responses:
        '200':
          description: The producer.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Producer' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: deleteProducer
      tags: [ Transactions ]
      summary: Delete a producer
      description: With undecided transactions it is a 409.
      x-access: admin
      responses:
        '204': { description: Deleted. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/test:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
    post:
      operationId: testProducer
      tags: [ Transactions ]
      summary: Send a test check
      description: 'Sends one signed check with `test: true`.'
      x-access: admin
      x-audited: false
      responses:
        '200':
          description: What came back.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Check' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/rotate-secret:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
    post:
      operationId: rotateProducerSecret
      tags: [ Transactions ]
      summary: Give a producer a new secret
      description: During the overlap each check carries the signatures of both the new secret and the one before it.
      x-access: admin
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/SecretRotation' }
      responses:
        '200':
          description: The new secret.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Secret' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/recheck:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
    post:
      operationId: recheckTransactions
      tags: [ Transactions ]
      summary: Check unresolved transactions again
      description: Each gets `max_checks` more checks.
      x-access: admin
      responses:
        '200':
          description: How many.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Count' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/transactions:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
    get:
      operationId: listTransactions
      tags: [ Transactions ]
      summary: List transactions
      description: Oldest first, by the time of prepare.
      x-access: read publish
      parameters:
        - name: state
          in: query
          description: Only those in this state.
          schema: { $ref: '#/components/schemas/TransactionState' }
        - name: waiting
          in: query
          description: If true, only the commits that wait for an earlier transaction.
          schema: { type: boolean }
        - name: older_than
          in: query
          description: Only those prepared at least this long ago.
          schema: { $ref: '#/components/schemas/Duration' }
        - name: newest_first
          in: query
          description: Reverses the order.
          schema: { type: boolean }
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/TransactionPage' }
        default: { $ref: '#/components/responses/Problem' }
    post:
      operationId: prepareTransaction
      tags: [ Transactions ]
      summary: Prepare a transaction
      description: Stores half messages, which no consumer sees before commit. Needs `publish` on every topic that it names.
        Other content under the same id, or an id that was rolled back, is a 409. Without an `id`, an `Idempotency-Key`
        makes it safe to repeat.
      x-access: publish
      x-audited: false
      parameters:
        - { $ref: '#/components/parameters/idempotency_key' }
        - { $ref: '#/components/parameters/traceparent' }
        - { $ref: '#/components/parameters/tracestate' }
        - { $ref: '#/components/parameters/baggage' }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/NewTransaction' }
      responses:
        '200':
          description: The same id or idempotency key and the same content again, with the present state.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Prepared' }
        '201':
          description: Prepared durably.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Prepared' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/transactions/{transaction}:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
      - { $ref: '#/components/parameters/transaction_in_path' }
    get:
      operationId: getTransaction
      tags: [ Transactions ]
      summary: Get a transaction
      description: With the history of its checks.
      x-access: read publish
      responses:
        '200':
          description: The transaction.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Transaction' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/transactions/{transaction}/commit:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
      - { $ref: '#/components/parameters/transaction_in_path' }
    post:
      operationId: commitTransaction
      tags: [ Transactions ]
      summary: Commit a transaction
      description: The first decision wins; after a rollback this is a 409. Needs `publish` on every topic of the transaction,
        or `admin` on the producer. Behind an undecided transaction with the same `order_key` it is durable and final, but
        has no effect yet, and answers with `waiting_for`.
      x-access: publish
      x-audited: false
      responses:
        '200':
          description: Decided.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Decision' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/transactions/{transaction}/rollback:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
      - { $ref: '#/components/parameters/transaction_in_path' }
    post:
      operationId: rollbackTransaction
      tags: [ Transactions ]
      summary: Roll a transaction back
      description: The first decision wins; after a commit this is a 409. Needs `publish` on every topic of the transaction,
        or `admin` on the producer. It never waits for an earlier transaction.
      x-access: publish
      x-audited: false
      responses:
        '200':
          description: Decided.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Decision' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/producers/{producer}/transactions/{transaction}/check:
    parameters:
      - { $ref: '#/components/parameters/producer_in_path' }
      - { $ref: '#/components/parameters/transaction_in_path' }
    post:
      operationId: checkTransaction
      tags: [ Transactions ]
      summary: Check a transaction now
      description: Waits for the answer, and applies it. An unknown one does not count towards `max_checks`.
      x-access: admin
      x-audited: false
      responses:
        '200':
          description: The transaction after the check.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Transaction' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/namespaces:
    get:
      operationId: listNamespaces
      tags: [ Namespaces ]
      summary: List namespaces
      description: By name, `default` among them.
      x-access: admin-token
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/NamespacePage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/namespaces/{namespace}:
    parameters:
      - { $ref: '#/components/parameters/namespace_in_path' }
    put:
      operationId: putNamespace
      tags: [ Namespaces ]
      summary: Create or update a namespace
      description: Safe on every deploy. It is a 409 if the namespace's schema exists and is not Halfpast's.
      x-access: admin-token
      parameters:
        - { $ref: '#/components/parameters/if_none_match' }
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/NamespaceSettings' }
      responses:
        '200':
          description: Updated.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Namespace' }
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Namespace' }
        default: { $ref: '#/components/responses/Problem' }
    get:
      operationId: getNamespace
      tags: [ Namespaces ]
      summary: Get a namespace
      description: Its schema, its quotas and its usage.
      x-access: admin-token
      responses:
        '200':
          description: The namespace.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Namespace' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: deleteNamespace
      tags: [ Namespaces ]
      summary: Delete a namespace
      description: Drops its schema. With topics or producers it needs `force`. `default` cannot be deleted.
      x-access: admin-token
      parameters:
        - { $ref: '#/components/parameters/force' }
      responses:
        '204': { description: Deleted. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/whoami:
    get:
      operationId: getIdentity
      tags: [ Access ]
      summary: Show the caller
      description: Its grants, whether access control is on, and its namespace's quotas and usage.
      x-access: any
      responses:
        '200':
          description: The caller.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Identity' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/api-keys:
    get:
      operationId: listApiKeys
      tags: [ Access ]
      summary: List API keys
      description: Oldest first.
      x-access: admin
      parameters:
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/ApiKeyPage' }
        default: { $ref: '#/components/responses/Problem' }
    post:
      operationId: createApiKey
      tags: [ Access ]
      summary: Create an API key
      description: The reply shows the key once.
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/NewApiKey' }
      responses:
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/ApiKey' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/api-keys/{api_key}:
    parameters:
      - { $ref: '#/components/parameters/api_key_in_path' }
    get:
      operationId: getApiKey
      tags: [ Access ]
      summary: Get an API key
      description: Without the key itself.
      x-access: admin
      responses:
        '200':
          description: The key.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/ApiKey' }
        default: { $ref: '#/components/responses/Problem' }
    delete:
      operationId: revokeApiKey
      tags: [ Access ]
      summary: Revoke an API key
      description: Ends its open streams and its tickets and, if it has an expiry, revokes the keys that it made.
      x-access: admin
      responses:
        '204': { description: Revoked. }
        default: { $ref: '#/components/responses/Problem' }
  /v1/audit:
    get:
      operationId: listAuditEvents
      tags: [ Access ]
      summary: List the audit trail
      description: Who changed what, newest first. Each event is stored in the same transaction as its change, and kept for 90 days.
      x-access: admin
      parameters:
        - name: since
          in: query
          description: Only events at or after this RFC 3339 time.
          schema: { type: string }
        - name: actor
          in: query
          description: Only events with this `actor` or `actor_id`.
          schema: { type: string }
        - name: topic
          in: query
          description: Only events of this topic, its groups and its schedules.
          schema: { type: string }
        - { $ref: '#/components/parameters/limit' }
        - { $ref: '#/components/parameters/page' }
      responses:
        '200':
          description: A page.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/AuditPage' }
        default: { $ref: '#/components/responses/Problem' }
  /v1/topics/{topic}/tickets:
    parameters:
      - { $ref: '#/components/parameters/topic_in_path' }
    post:
      operationId: createTicket
      tags: [ Access ]
      summary: Create a ticket
      description: A read-only `?ticket=` for `EventSource`, which cannot send a header.
      x-access: read
      x-audited: false
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: '#/components/schemas/NewTicket' }
      responses:
        '201':
          description: Created.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Ticket' }
        default: { $ref: '#/components/responses/Problem' }
  /healthz:
    get:
      operationId: getHealth
      tags: [ Operations ]
      summary: Is the process alive?
      description: Does not touch the database.
      x-access: public
      security: []
      responses:
        '200':
          description: Alive.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Health' }
        default: { $ref: '#/components/responses/Problem' }
  /readyz:
    get:
      operationId: getReadiness
      tags: [ Operations ]
      summary: Can the node serve?
      description: A 503, which says why, while a write would fail or the node is stopping.
      x-access: public
      security: []
      responses:
        '200':
          description: Ready.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/Health' }
        default: { $ref: '#/components/responses/Problem' }
  /metrics:
    get:
      operationId: getMetrics
      tags: [ Operations ]
      summary: Prometheus metrics
      description: Cheap at any backlog.
      x-access: read
      responses:
        '200':
          description: The text exposition format.
          content:
            text/plain:
              schema: { type: string }
        default: { $ref: '#/components/responses/Problem' }
  /openapi.yaml:
    get:
      operationId: getOpenApi
      tags: [ Operations ]
      summary: This document
      description: Generate clients from it.
      x-access: public
      security: []
      responses:
        '200':
          description: OpenAPI 3.1.
          content:
            application/yaml: {}
        default: { $ref: '#/components/responses/Problem' }
webhooks:
  check:
    post:
      operationId: answerCheck
      tags: [ Transactions ]
      summary: The check-back
      description: Sent to a producer's `check_url` about an undecided transaction, and signed with its `secret` as Standard
        Webhooks specifies. Any other reply, a redirect included, is unknown.
      security: []
      parameters:
        - name: webhook-id
          in: header
          required: true
          description: New for each check.
          schema: { type: string }
        - name: webhook-timestamp
          in: header
          required: true
          description: Seconds since 1970.
          schema: { type: string }
        - name: webhook-signature
          in: header
          required: true
          description: '`v1,` and the HMAC-SHA256 in base64. While secrets overlap there are two, with a space between.'
          schema: { type: string }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/CheckRequest' }
      responses:
        '200':
          description: The verdict.
          content:
            application/json:
              schema: { $ref: '#/components/schemas/CheckReply' }
  push:
    post:
      operationId: answerPush
      tags: [ Consuming ]
      summary: A push
      description: Sent to a group's `push.url`, and signed with its `push.secret` as Standard Webhooks specifies. In the format
        `message` the body is a `Message`. In `raw` it is the message's own bytes, and `cloudevents` adds the `ce-*` headers of
        CloudEvents 1.0's binary mode to that.
      security: []
      parameters:
        - name: webhook-id
          in: header
          required: true
          description: The message's id, the same on every attempt.
          schema: { type: string }
        - name: webhook-timestamp
          in: header
          required: true
          description: Seconds since 1970.
          schema: { type: string }
        - name: webhook-signature
          in: header
          required: true
          description: '`v1,` and the HMAC-SHA256 in base64. While secrets overlap there are two, with a space between.'
          schema: { type: string }
        - name: Halfpast-Topic
          in: header
          description: In `raw` and `cloudevents`.
          schema: { type: string }
        - name: Halfpast-Tag
          in: header
          description: In `raw` and `cloudevents`, if the message has a tag. It is percent-encoded.
          schema: { type: string }
        - name: Halfpast-Attempt
          in: header
          description: In `raw` and `cloudevents`; from 1.
          schema: { type: integer }
        - name: Halfpast-Test
          in: header
          description: '`true` if the `test` call sent it.'
          schema: { type: string }
        - name: traceparent
          in: header
          description: The message's, if it has a valid one.
          schema: { type: string }
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: '#/components/schemas/Message' }
          '*/*':
            schema: { type: string, format: binary }
      responses:
        2XX: { description: Acks the message. }
        '410': { description: Nacks it and pauses the group. }
        '429': { description: 'The whole group waits for `Retry-After`, or 5 s.' }
        default: { description: Nacks it. `Retry-After` sets the delay. }
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: The admin token or an API key. Not needed if the server has no admin token.
  parameters:
    namespace_in_path:
      name: namespace
      in: path
      required: true
      description: The namespace's name.
      schema: { $ref: '#/components/schemas/NamespaceName' }
    topic_in_path:
      name: topic
      in: path
      required: true
      description: The topic's name.
      schema: { $ref: '#/components/schemas/Name' }
    group_in_path:
      name: group
      in: path
      required: true
      description: The group's name.
      schema: { $ref: '#/components/schemas/Name' }
    timer_in_path:
      name: timer
      in: path
      required: true
      description: The timer's name.
      schema: { $ref: '#/components/schemas/Name' }
    schedule_in_path:
      name: schedule
      in: path
      required: true
      description: The schedule's name.
      schema: { $ref: '#/components/schemas/Name' }
    producer_in_path:
      name: producer
      in: path
      required: true
      description: The producer's name.
      schema: { $ref: '#/components/schemas/Name' }
    transaction_in_path:
      name: transaction
      in: path
      required: true
      description: The transaction's id.
      schema: { $ref: '#/components/schemas/Name' }
    id_in_path:
      name: id
      in: path
      required: true
      description: The message's id.
      schema: { type: string }
    api_key_in_path:
      name: api_key
      in: path
      required: true
      description: The key's id.
      schema: { type: string }
    limit:
      name: limit
      in: query
      description: Items in a page. Default 100.
      schema: { type: integer, minimum: 1, maximum: 1000 }
    page:
      name: page
      in: query
      description: '`next_page` of the previous reply.'
      schema: { type: string }
    force:
      name: force
      in: query
      description: Delete even though messages would be lost.
      schema: { type: boolean }
    cursor:
      name: cursor
      in: query
      description: From an earlier reply or event. Wins over `start`.
      schema: { type: string }
    start:
      name: start
      in: query
      description: '`earliest`, `latest` or a time. Default `earliest` for a read and `latest` for a stream.'
      schema: { type: string }
    tags:
      name: tags
      in: query
      description: '`*` or a list such as `paid || shipped`.'
      schema: { type: string }
    filter:
      name: filter
      in: query
      description: SQL92 over properties and `TAGS`.
      schema: { type: string }
    max:
      name: max
      in: query
      description: Messages in one reply. Default 10. A stream takes it as the most in one burst, by default 1,000.
      schema: { type: integer, minimum: 1 }
    wait:
      name: wait
      in: query
      description: How long a read waits for a message. Default `0s`, at most `60s`. A stream waits for ever.
      schema: { $ref: '#/components/schemas/Duration' }
    ticket_in_query:
      name: ticket
      in: query
      description: In place of a bearer token.
      schema: { type: string }
    idempotency_key:
      name: Idempotency-Key
      in: header
      description: Bare or quoted, scoped to the path, held for 24 hours. A repeat gets the first reply. It lapses once every
        topic that its request touched has been deleted. Two API keys that send the same one for wholly different topics do
        not collide.
      schema: { type: string }
    if_none_match:
      name: If-None-Match
      in: header
      description: '`*` makes the call create only. If the name is taken, it is a 412 and nothing changes.'
      schema: { type: string }
    traceparent:
      name: traceparent
      in: header
      description: W3C trace context; becomes the property `traceparent` of each message that has none. It is ignored if
        it is malformed or sent twice.
      schema: { type: string }
    tracestate:
      name: tracestate
      in: header
      description: W3C trace context; becomes the property `tracestate` of each message that takes the `traceparent` header.
        It is left out where it does not fit.
      schema: { type: string }
    baggage:
      name: baggage
      in: header
      description: W3C baggage; becomes the property `baggage` of each message that has none. It is left out where it does not
        fit.
      schema: { type: string }
    last_event_id:
      name: Last-Event-ID
      in: header
      description: Sent by `EventSource` when it reconnects. Wins over `cursor` and `start`.
      schema: { type: string }
  headers:
    IdempotentReplayed:
      description: '`true` on the repeat of a request with an idempotency key.'
      schema: { type: string }
  responses:
    Problem:
      description: An error; see `ProblemCode`.
      headers:
        Retry-After:
          description: Seconds, on a 429 or 503.
          schema: { type: integer }
      content:
        application/problem+json:
          schema: { $ref: '#/components/schemas/Problem' }
  schemas:
    Name:
      type: string
      description: 1 to 127 of `A-Z a-z 0-9 _ - . :`, starting with a letter or digit. Case-sensitive.
      pattern: ^[A-Za-z0-9][A-Za-z0-9_.:-]{0,126}$
      examples: [ orders ]
    Duration:
      type: string
      description: Numbers with units `ms`, `s`, `m`, `h` or `d`, such as `250ms` or `1h30m`.
      examples: [ 30m ]
    ProblemCode:
      type: string
      description: |
        A stable name for the kind of error. Later releases may add codes.

        | Code | Status | Meaning |
        |---|---|---|
        | `invalid` | 400 | A value is missing or wrong; `field` names it. |
        | `malformed_json` | 400 | The request body is not one JSON value in UTF-8. |
        | `unknown_field` | 400 | A field or query parameter is not known. |
        | `invalid_filter` | 400 | `tags` or `filter` does not parse; `position` says where. |
        | `unauthorized` | 401 | The token or ticket is missing, wrong, expired or revoked. |
        | `forbidden` | 403 | The key lacks a grant, or the `Origin` or `Host` is refused. |
        | `quota_exceeded` | 403 | The namespace is at its quota of `stored_bytes` or `topics`; `detail` says which. |
        | `not_found` | 404 | No such route or resource. |
        | `method_not_allowed` | 405 | The route does not take this method. |
        | `request_timeout` | 408 | The request body arrived too slowly. |
        | `immutable_field` | 409 | A field that is fixed at creation differs. |
        | `in_use` | 409 | Deleting would lose messages, timers, dead letters or undecided transactions. |
        | `wrong_mode` | 409 | The call does not apply to this group mode or producer. |
        | `stale_receipt` | 409 | A receipt in a publish is stale; nothing was written. |
        | `transaction_mismatch` | 409 | The transaction id was prepared with other content. |
        | `already_decided` | 409 | The transaction has another outcome. |
        | `already_exists` | 412 | A `PUT` with `If-None-Match: *` found the name taken. |
        | `too_large` | 413 | A size limit was passed. |
        | `idempotency_mismatch` | 422 | The idempotency key was used with another request. |
        | `overloaded` | 429 | The node is at a bound; try again after `Retry-After`. |
        | `rate_limited` | 429 | The namespace is at its quota of `publish_rate` or `waiting`; try again after `Retry-After`. |
        | `internal` | 500 | A fault in the server; its log has the cause. |
        | `unavailable` | 503 | Nothing was written; try again. |
        | `outcome_unknown` | 503 | It may have been written; repeat it with the same idempotency key or id. |
      enum:
        - invalid
        - malformed_json
        - unknown_field
        - invalid_filter
        - unauthorized
        - forbidden
        - quota_exceeded
        - not_found
        - method_not_allowed
        - request_timeout
        - immutable_field
        - in_use
        - wrong_mode
        - stale_receipt
        - transaction_mismatch
        - already_decided
        - already_exists
        - too_large
        - idempotency_mismatch
        - overloaded
        - rate_limited
        - internal
        - unavailable
        - outcome_unknown
    Problem:
      type: object
      description: An RFC 9457 problem. After a 4xx nothing was written.
      required: [ title, status, code, detail ]
      properties:
        title: { type: string, description: The phrase of the HTTP status. }
        status: { type: integer }
        code:
          type: string
          description: A `ProblemCode`, or one that a later release has added; for that, go by `status`.
        detail: { type: string, description: The cause and the way out. }
        field:
          type: string
          description: The field, parameter or header at fault, such as `messages[2].delay`.
        position:
          type: integer
          description: Where a filter fails, in characters from 1.
      examples:
        - title: Bad Request
          status: 400
          code: invalid
          field: delay
          detail: 'delay: 30 has no unit; write a string such as "30s" or "1h30m"'
    Health:
      type: object
      description: The node is well.
      required: [ status ]
      properties:
        status:
          type: string
          enum: [ ok ]
    TopicSettings:
      type: object
      description: A field left out takes its default on create and stays on update; `null` restores the default.
      additionalProperties: false
      properties:
        queues:
          type: [ integer, 'null' ]
          description: Fixed at creation. Default 4.
          minimum: 1
          maximum: 64
        priority_levels:
          type: [ integer, 'null' ]
          description: 'In place of `queues`, and fixed at creation: one queue a level. Such a topic refuses `order_key` and has
            only `shared` groups.'
          minimum: 2
          maximum: 10
        retention:
          type: [ string, 'null' ]
          description: How long a message is kept after `stored_at`. Default `72h`.
        keep_unconsumed:
          type: [ boolean, 'null' ]
          description: Retention spares what some group has not finished. Default true.
      examples:
        - { queues: 8, retention: 7d }
    Topic:
      type: object
      description: A topic and its counts.
      required:
        - name
        - queues
        - retention
        - keep_unconsumed
        - created_at
        - appended
        - stored
        - timers
        - retained_by
        - offsets
        - errors
        - set_aside
      properties:
        name: { $ref: '#/components/schemas/Name' }
        queues: { type: integer }
        priority_levels: { type: integer, description: Only on a priority topic. }
        retention: { $ref: '#/components/schemas/Duration' }
        keep_unconsumed: { type: boolean }
        created_at: { type: string, format: date-time }
        appended:
          type: integer
          description: Messages that ever entered the log.
          format: int64
        stored:
          type: integer
          description: Messages in the log now.
          format: int64
        timers:
          type: integer
          description: Pending timers, counted up to 10,000.
          format: int64
        retained_by:
          type: array
          description: Groups that keep messages past their retention.
          items: { $ref: '#/components/schemas/Name' }
        offsets:
          type: array
          items: { $ref: '#/components/schemas/QueueRange' }
        errors:
          type: array
          description: Background work of this topic that is failing. Empty when all is well.
          items: { $ref: '#/components/schemas/JobError' }
        set_aside:
          type: integer
          description: Stored rows that could not be applied, and were set aside.
          format: int64
    JobError:
      type: object
      description: Background work that is failing, and is being tried again.
      required: [ job, error, since ]
      properties:
        job:
          type: string
          description: Such as `fire`, `outbox`, `schedule`, `retain` or `index`.
        error: { type: string, description: The latest cause. }
        since:
          type: string
          description: When it began to fail.
          format: date-time
    QueueRange:
      type: object
      description: The offsets that a queue holds.
      required: [ queue, floor, head ]
      properties:
        queue: { type: integer }
        floor:
          type: integer
          description: The oldest offset kept.
          format: int64
        head:
          type: integer
          description: The offset that the next message will get.
          format: int64
    TopicPage:
      type: object
      description: One page of topics.
      required: [ topics ]
      properties:
        topics:
          type: array
          items: { $ref: '#/components/schemas/Topic' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    NewMessage:
      type: object
      description: 'A message to publish: exactly one of `body` and `body_base64`, and at most one of `delay`, `deliver_at`
        and `delay_level`.'
      properties:
        topic:
          $ref: '#/components/schemas/Name'
          description: Required in a batch or a transaction; elsewhere it must match the path.
        body:
          description: Any JSON value. Key order, number digits and escapes are kept.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
          x-omitzero: true
          x-omitempty: false
        body_base64:
          type: string
          description: Bytes, in place of `body`.
          format: byte
          x-go-type-skip-optional-pointer: true
          x-omitzero: true
          x-omitempty: false
        content_type: { type: string, description: 'A label, returned as given.' }
        tag:
          type: string
          description: For tag filters. A tag list matches if it names any of the tag's parts, which `||` separates.
        keys:
          type: array
          description: Business keys to look the message up by.
          items: { type: string }
        order_key:
          type: string
          description: Messages that share it go to one queue, in order.
        properties:
          type: object
          description: A flat map for filters. A number or boolean is kept as its text.
          additionalProperties:
            oneOf: [ { type: string }, { type: number }, { type: boolean } ]
          x-go-type: map[string]string
          x-go-type-skip-optional-pointer: true
        delay:
          $ref: '#/components/schemas/Duration'
          description: Deliver after this long.
        deliver_at:
          type: string
          description: Deliver at this time. A past time is due now.
          format: date-time
        delay_level:
          type: integer
          description: 1 to 18 are 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h; 0 is no delay.
          minimum: 0
          maximum: 18
        timer:
          $ref: '#/components/schemas/Name'
          description: "Names a delayed message, and replaces the pending one of that name. Default: the message's id."
        priority:
          type: integer
          description: 0 (lowest) to `priority_levels` - 1.
          minimum: 0
          maximum: 9
        ttl:
          $ref: '#/components/schemas/Duration'
          description: Counted from when it enters the log. Past it, a group finishes the message in place of delivering it.
      examples:
        - body: { order: A-1001, total: 120 }
          tag: created
          keys: [ A-1001 ]
    GroupStanding:
      type: object
      description: Where a group stands with one message. `passed` is settled, filtered out or skipped over.
      required: [ group, status ]
      properties:
        group: { $ref: '#/components/schemas/Name' }
        consumer:
          $ref: '#/components/schemas/Name'
          description: In a broadcast group, which has an entry for each consumer.
        status:
          type: string
          enum: [ waiting, in_flight, retrying, dead, passed ]
        attempt: { type: integer, description: 'Deliveries so far, where known.' }
        error: { type: string, description: 'The last error, where known.' }
    Message:
      type: object
      description: A message as it is read back. Each optional field says where it appears.
      required: [ id, topic, published_at ]
      properties:
        id:
          type: string
          description: A UUID, the same through delay, retry, redrive and seek.
        topic: { $ref: '#/components/schemas/Name' }
        queue: { type: integer, description: Once in the log. }
        offset: { type: integer, description: Once in the log., format: int64 }
        published_at: { type: string, format: date-time }
        stored_at:
          type: string
          description: When it entered the log, in whole milliseconds.
          format: date-time
        ttl:
          $ref: '#/components/schemas/Duration'
          description: If it has one, until it is in the log.
        expires_at:
          type: string
          description: If it has a `ttl`, once in the log. From then on no group delivers it, except by a redrive.
          format: date-time
        body:
          description: Any JSON value. Key order, number digits and escapes are kept.
          x-go-type: json.RawMessage
          x-go-type-skip-optional-pointer: true
          x-omitzero: true
          x-omitempty: false
        body_base64:
          type: string
          description: Bytes, in place of `body`.
          format: byte
          x-go-type-skip-optional-pointer: true
          x-omitzero: true
          x-omitempty: false
        content_type: { type: string, description: 'A label, returned as given.' }
        tag: { type: string, description: For tag filters. }
        keys:
          type: array
          description: Business keys to look the message up by.
          items: { type: string }
        order_key:
          type: string
          description: Messages that share it go to one queue, in order.
        properties:
          type: object
          additionalProperties: { type: string }
        priority: { type: integer, description: On a priority topic. }
        deliver_at:
          type: string
          description: When a delayed message is or was due.
          format: date-time
        timer:
          $ref: '#/components/schemas/Name'
          description: On a pending timer, and on a message that came from a named one.
        schedule:
          $ref: '#/components/schemas/Name'
          description: If a schedule published it.
        producer:
          $ref: '#/components/schemas/Name'
          description: If it came from a transaction.
        transaction_id:
          $ref: '#/components/schemas/Name'
          description: If it came from a transaction.
        attempt:
          type: integer
          description: In a delivery or a dead letter; from 1.
        receipt:
          type: string
          description: 'In a delivery: settles this message, on any node.'
        epoch:
          type: integer
          description: 'In a `cluster` or `broadcast` delivery: goes with the commit.'
          format: int64
        redriven:
          type: boolean
          description: In a delivery of a redriven dead letter.
        test:
          type: boolean
          description: In a push that the `test` call sent; no such message exists.
        error:
          type: string
          description: 'In a dead letter or a blocked message: the last error.'
        dead_at:
          type: string
          description: In a dead letter.
          format: date-time
        consumer:
          $ref: '#/components/schemas/Name'
          description: In a dead letter or blocked message of a broadcast group.
        state:
          type: string
          description: In a lookup.
          enum: [ half, scheduled, stored ]
        groups:
          type: array
          description: In a lookup.
          items: { $ref: '#/components/schemas/GroupStanding' }
          x-omitzero: true
          x-omitempty: false
      examples:
        - id: 019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10
          topic: orders
          queue: 0
          offset: 0
          published_at: 2026-12-25T12:00:00.001Z
          stored_at: 2026-12-25T12:00:00.002Z
          tag: created
          body: { order: A-1001 }
    Published:
      type: object
      description: '`queue` and `offset` for a message that is in the log; `deliver_at` and `timer` for a delayed one.'
      required: [ id ]
      properties:
        id: { type: string }
        queue: { type: integer }
        offset: { type: integer, format: int64 }
        deliver_at: { type: string, format: date-time }
        timer: { $ref: '#/components/schemas/Name' }
        replaced:
          type: string
          description: The id of the pending message that this one replaced.
        superseded_by:
          type: string
          description: 'At a commit: the id of a message published later under the same timer name, which stands instead of this
            one.'
      examples:
        - { id: 019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10, queue: 0, offset: 0 }
    TimerRef:
      type: object
      description: A timer to cancel.
      required: [ topic, timer ]
      properties:
        topic: { $ref: '#/components/schemas/Name' }
        timer: { $ref: '#/components/schemas/Name' }
    TimerOutcome:
      type: object
      description: What became of one of `cancel_timers`.
      required: [ topic, timer, cancelled ]
      properties:
        topic: { $ref: '#/components/schemas/Name' }
        timer: { $ref: '#/components/schemas/Name' }
        cancelled: { type: boolean, description: False if it was not pending. }
    Batch:
      type: object
      description: All or nothing, across topics.
      additionalProperties: false
      properties:
        messages:
          type: array
          items: { $ref: '#/components/schemas/NewMessage' }
        cancel_timers:
          type: array
          description: Cancelled before the messages are published.
          items: { $ref: '#/components/schemas/TimerRef' }
        ack:
          type: array
          description: Receipts to settle in the same commit. If one is stale, nothing is written.
          items: { type: string }
      examples:
        - messages:
            - topic: orders
              body: { order: A-1001 }
              tag: paid
          cancel_timers:
            - { topic: orders, timer: unpaid-A-1001 }
    BatchResult:
      type: object
      description: In request order.
      required: [ messages, timers ]
      properties:
        messages:
          type: array
          items: { $ref: '#/components/schemas/Published' }
        timers:
          type: array
          items: { $ref: '#/components/schemas/TimerOutcome' }
    ReadResult:
      type: object
      description: Messages read without a group.
      required: [ messages, cursor ]
      properties:
        messages:
          type: array
          items: { $ref: '#/components/schemas/Message' }
        cursor: { type: string, description: Send it back to go on from here. }
        gap:
          type: boolean
          description: The cursor was behind retention, or from a log that no longer exists.
    MessagePage:
      type: object
      description: One page of messages.
      required: [ messages ]
      properties:
        messages:
          type: array
          items: { $ref: '#/components/schemas/Message' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
        through:
          type: string
          description: In a list of dead letters. Send it with a redrive or purge to leave out all that die later.
    TimerPage:
      type: object
      description: One page of timers.
      required: [ timers ]
      properties:
        timers:
          type: array
          items: { $ref: '#/components/schemas/Message' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    TimerMove:
      type: object
      description: Exactly one field.
      additionalProperties: false
      properties:
        delay:
          $ref: '#/components/schemas/Duration'
          description: Counted from now.
        deliver_at: { type: string, format: date-time }
      examples:
        - { delay: 10m }
    ScheduleSettings:
      type: object
      description: '`cron` and `message` are required on create. A field left out stays on update.'
      additionalProperties: false
      properties:
        cron:
          type: string
          description: Five fields, six with leading seconds, or a descriptor such as `@daily`. Sunday is 0 or 7. If both day
            fields are restricted, either may match.
        timezone:
          type: [ string, 'null' ]
          description: An IANA name. Default `UTC`.
        message: { $ref: '#/components/schemas/NewMessage' }
      examples:
        - cron: 30 2 * * *
          timezone: Asia/Shanghai
          message:
            body: { job: settle }
    Schedule:
      type: object
      description: Publishes once for each occurrence.
      required: [ name, topic, cron, timezone, message, paused, upcoming, warnings ]
      properties:
        name: { $ref: '#/components/schemas/Name' }
        topic: { $ref: '#/components/schemas/Name' }
        cron: { type: string }
        timezone: { type: string }
        message: { $ref: '#/components/schemas/NewMessage' }
        paused: { type: boolean }
        next_at:
          type: string
          description: Absent if it is paused, or never occurs again.
          format: date-time
        last_at:
          type: string
          description: When it last published.
          format: date-time
        upcoming:
          type: array
          description: Its next five runs, each with the offset of its own zone.
          items: { type: string, format: date-time }
        warnings:
          type: array
          description: Where Unix cron, Quartz or Spring would read `cron` otherwise, and how to say it plainly.
          items: { type: string }
        error:
          type: string
          description: Why its last run could not be published. It is tried again each minute.
    SchedulePage:
      type: object
      description: One page of schedules.
      required: [ schedules ]
      properties:
        schedules:
          type: array
          items: { $ref: '#/components/schemas/Schedule' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    GroupSettings:
      type: object
      description: A field left out takes its default on create and stays on update; `null` restores the default.
      additionalProperties: false
      properties:
        mode:
          type: [ string, 'null' ]
          description: '`cluster` (default), `broadcast`, `shared` (the default with `push`) or `ordered`. Fixed at creation.'
        start:
          type: [ string, 'null' ]
          description: '`earliest` (default), `latest` or a time. Counts at creation, and for each new broadcast consumer.'
        tags:
          type: [ string, 'null' ]
          description: '`*` (default) or a list such as `paid || shipped`.'
        filter:
          type: [ string, 'null' ]
          description: SQL92 over properties and `TAGS`.
        lease:
          type: [ string, 'null' ]
          description: How long a delivery is held, `100ms` to `12h`. Default `30s`.
        max_attempts:
          type: [ integer, 'null' ]
          description: Nacks and expired leases that a message may cost; 0 is no limit. Default 17.
          minimum: 0
        backoff:
          type: [ array, 'null' ]
          description: The wait after each nack; the last repeats. Default 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h.
          items: { $ref: '#/components/schemas/Duration' }
        on_exhausted:
          type: [ string, 'null' ]
          description: '`dead_letter` (default), or `block` (not in `shared`).'
        consumer_expiry:
          type: [ string, 'null' ]
          description: An idle broadcast consumer is forgotten after this. Default `72h`.
        max_in_flight:
          type: [ integer, 'null' ]
          description: The most unsettled deliveries of the whole group; in `broadcast`, of each consumer. By default there
            is no limit, or 16 with `push`.
          minimum: 1
        rate:
          type: [ number, 'null' ]
          format: double
          description: Deliveries a second; in `broadcast`, to each consumer. No span of `t` seconds has more than `rate` x
            `t` + max(1, `rate`). By default there is no limit.
          minimum: 0.001
        push:
          description: Has the messages sent to a URL, in `shared` and `ordered`. `null` makes it a pull group again.
          oneOf:
            - { $ref: '#/components/schemas/PushSettings' }
            - { type: 'null' }
      examples:
        - { mode: shared, tags: paid || shipped, max_attempts: 5 }
    PushSettings:
      type: object
      description: Merged by field, as a group's settings are. The secret is kept.
      additionalProperties: false
      properties:
        url:
          type: [ string, 'null' ]
          description: Where each message is posted. A new push needs it.
        timeout:
          type: [ string, 'null' ]
          description: For one request and its reply. Default `10s`, at most `15m`. A push is leased for 5 s more.
        format:
          type: [ string, 'null' ]
          description: '`message` (default), `raw` or `cloudevents`.'
        headers:
          type: [ object, 'null' ]
          description: Added to each request. They are replaced as a whole.
          additionalProperties: { type: string }
      examples:
        - { url: https://example.com/hooks/orders, timeout: 10s, format: message, headers: { X-Team: mail } }
    Push:
      type: object
      description: A push group's endpoint, and how it is doing.
      required: [ url, timeout, format, headers, status ]
      properties:
        url:
          type: string
          description: Without `admin`, credentials and query are hidden.
        timeout: { $ref: '#/components/schemas/Duration' }
        format:
          type: string
          enum: [ message, raw, cloudevents ]
        headers:
          type: object
          description: Without `admin`, each value is `[hidden]`.
          additionalProperties: { type: string }
        secret:
          type: string
          description: Signs the pushes (`whsec_...`). Shown only with `admin`.
        status:
          type: string
          description: '`throttled` waits after a 429, `failing` only probes, and `gone` was paused by a 410.'
          enum: [ ok, throttled, failing, gone ]
        last_error:
          type: string
          description: Of the latest push that failed, even if others have succeeded since.
        last_success_at: { type: string, format: date-time }
    PushTest:
      type: object
      description: A test push and what came back.
      required: [ ok, took ]
      properties:
        ok: { type: boolean, description: The reply was a 2xx. }
        took: { $ref: '#/components/schemas/Duration' }
        status:
          type: integer
          description: The HTTP status, if there was a reply.
        reply: { type: string, description: The start of the reply. }
        error: { type: string, description: Why it is not ok. }
    SecretRotation:
      type: object
      description: How to change over to a new secret.
      additionalProperties: false
      properties:
        overlap:
          $ref: '#/components/schemas/Duration'
          description: How long the secret that is replaced signs too. Default `24h`, at most `30d`; `0s` ends it at once.
      examples:
        - { overlap: 24h }
    Secret:
      type: object
      description: A signing secret.
      required: [ secret ]
      properties:
        secret: { type: string, description: '`whsec_...`, as Standard Webhooks specifies.' }
    GroupMode:
      type: string
      description: Who gets which message.
      enum: [ cluster, broadcast, shared, ordered ]
    GroupQueue:
      type: object
      description: A group's place in one queue. In `broadcast`, that of its slowest consumer.
      required: [ queue, next_offset, head, lag ]
      properties:
        queue: { type: integer }
        next_offset:
          type: integer
          description: The first unsettled offset.
          format: int64
        head: { type: integer, format: int64 }
        lag: { type: integer, format: int64 }
        holder:
          $ref: '#/components/schemas/Name'
          description: The consumer that holds the queue, in an offset mode.
    Consumer:
      type: object
      description: An active consumer or, in `broadcast`, a remembered one.
      required: [ name, in_flight ]
      properties:
        name: { $ref: '#/components/schemas/Name' }
        in_flight: { type: integer, format: int64 }
        lag: { type: integer, description: In `broadcast`., format: int64 }
        queues:
          type: array
          description: In `broadcast`.
          items: { $ref: '#/components/schemas/GroupQueue' }
    Group:
      type: object
      description: A group's settings and status.
      required:
        - name
        - topic
        - mode
        - start
        - tags
        - filter
        - lease
        - max_attempts
        - backoff
        - on_exhausted
        - consumer_expiry
        - paused
        - created_at
        - lag
        - in_flight
        - retrying
        - blocked
        - dead
        - expired
        - ttl_expired
        - finished
        - oldest_age
        - queues
        - consumers
        - health
      properties:
        name: { $ref: '#/components/schemas/Name' }
        topic: { $ref: '#/components/schemas/Name' }
        mode: { $ref: '#/components/schemas/GroupMode' }
        start: { type: string }
        tags: { type: string }
        filter: { type: string }
        lease: { $ref: '#/components/schemas/Duration' }
        max_attempts: { type: integer }
        backoff:
          type: array
          items: { $ref: '#/components/schemas/Duration' }
        on_exhausted:
          type: string
          enum: [ dead_letter, block ]
        consumer_expiry: { $ref: '#/components/schemas/Duration' }
        max_in_flight: { type: integer, description: Absent if there is no limit. }
        rate: { type: number, format: double, description: Absent if there is no limit. }
        push: { $ref: '#/components/schemas/Push' }
        paused: { type: boolean }
        created_at: { type: string, format: date-time }
        lag:
          type: integer
          description: Unfinished messages, counted before filters.
          format: int64
        in_flight: { type: integer, format: int64 }
        retrying: { type: integer, format: int64 }
        blocked:
          type: integer
          description: Messages that wait for `retry-now` or a skip.
          format: int64
        dead: { type: integer, format: int64 }
        expired:
          type: integer
          description: Messages lost to retention or to consumer expiry.
          format: int64
        ttl_expired:
          type: integer
          description: Messages that were past their `ttl` when they would have been delivered.
          format: int64
        finished:
          type: integer
          description: Messages ever settled, filtered out, past their `ttl` or dead-lettered. Two readings give a rate.
          format: int64
        oldest_age:
          $ref: '#/components/schemas/Duration'
          description: Age of the oldest unfinished message; `0s` if there is none.
        queues:
          type: array
          items: { $ref: '#/components/schemas/GroupQueue' }
        consumers:
          type: array
          description: The first 1,000 by name.
          items: { $ref: '#/components/schemas/Consumer' }
        error:
          type: string
          description: Present if its stored settings or state cannot be read.
        health: { $ref: '#/components/schemas/GroupHealth' }
    GroupHealth:
      type: object
      description: The verdict on a group. The console, the CLI and the metric `halfpast_group_health` all show this one.
      required: [ status, reasons ]
      properties:
        status:
          type: string
          description: '`ok`, or that of the worst reason: `warning` or `critical`.'
          examples: [ warning ]
        reasons:
          type: array
          description: The worst first. Empty when the status is `ok`.
          items: { $ref: '#/components/schemas/HealthReason' }
    HealthReason:
      type: object
      description: One thing that is wrong with a group.
      required: [ code, status, detail ]
      properties:
        code:
          type: string
          description: >-
            `unreadable`, `endpoint_gone`, `endpoint_failing`, `endpoint_throttled`, `blocked`, `held_up`, `paused`,
            `no_consumer`, `not_pushed`, `retrying`, `behind`, `dead_letters` or `messages_lost`. Later releases may add codes.
          examples: [ no_consumer ]
        status:
          type: string
          description: '`warning` or `critical`.'
          examples: [ warning ]
        detail:
          type: string
          description: For people to read.
          examples: [ '50000 unfinished, the oldest for 2m; none is in flight, and no named consumer is active' ]
    GroupPage:
      type: object
      description: One page of groups.
      required: [ groups ]
      properties:
        groups:
          type: array
          items: { $ref: '#/components/schemas/Group' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    Offset:
      type: object
      description: A place in a queue.
      required: [ queue, next_offset ]
      properties:
        queue: { type: integer }
        next_offset:
          type: integer
          description: The last handled offset plus one.
          format: int64
        epoch:
          type: integer
          description: From the delivery. Without it, a commit is not checked against a seek, nack or change of holder.
          format: int64
    ReceiveRequest:
      type: object
      description: '`commit` or `ack` is done first.'
      additionalProperties: false
      properties:
        consumer:
          $ref: '#/components/schemas/Name'
          description: One process's own name. Required in `cluster` and `broadcast`.
        max: { type: integer, description: Default 10., minimum: 1 }
        wait:
          $ref: '#/components/schemas/Duration'
          description: How long to wait for a message. Default `0s`, at most `60s`.
        lease:
          $ref: '#/components/schemas/Duration'
          description: In place of the group's.
        commit:
          type: array
          items: { $ref: '#/components/schemas/Offset' }
        ack:
          type: array
          description: Receipts.
          items: { type: string }
      examples:
        - { consumer: worker-1, max: 10, wait: 20s }
    Received:
      type: object
      description: What was ready.
      required: [ messages ]
      properties:
        messages:
          type: array
          items: { $ref: '#/components/schemas/Message' }
        offsets:
          type: array
          description: 'In `cluster` and `broadcast`: ready to commit.'
          items: { $ref: '#/components/schemas/Offset' }
        stale:
          type: array
          description: The receipts of `ack`, or queue numbers of `commit`, that were stale.
          items:
            oneOf: [ { type: string }, { type: integer } ]
    CommitRequest:
      type: object
      description: Settles each queue up to an offset.
      additionalProperties: false
      required: [ consumer, offsets ]
      properties:
        consumer: { $ref: '#/components/schemas/Name' }
        offsets:
          type: array
          items: { $ref: '#/components/schemas/Offset' }
      examples:
        - consumer: worker-1
          offsets:
            - { queue: 0, next_offset: 1 }
    StaleQueues:
      type: object
      description: The other entries were applied.
      required: [ stale ]
      properties:
        stale:
          type: array
          items: { type: integer }
    Receipts:
      type: object
      description: Receipts from deliveries.
      additionalProperties: false
      required: [ receipts ]
      properties:
        receipts:
          type: array
          items: { type: string }
    StaleReceipts:
      type: object
      description: The other receipts were applied.
      required: [ stale ]
      properties:
        stale:
          type: array
          items: { type: string }
    NackRequest:
      type: object
      description: Each message is charged an attempt.
      additionalProperties: false
      required: [ receipts ]
      properties:
        receipts:
          type: array
          items: { type: string }
        error:
          type: string
          description: Kept with a dead letter, up to 2 KiB. Text that is not valid Unicode is cleaned, never refused.
        delay:
          $ref: '#/components/schemas/Duration'
          description: In place of the group's backoff.
        dead: { type: boolean, description: Dead-letter at once. }
      examples:
        - receipts: [ AQx2 ]
          error: card declined
    ReleaseRequest:
      type: object
      description: No message is charged an attempt.
      additionalProperties: false
      required: [ receipts ]
      properties:
        receipts:
          type: array
          items: { type: string }
        delay:
          $ref: '#/components/schemas/Duration'
          description: They come again after this long, and meanwhile hold up their key or queue as in a backoff.
    ExtendRequest:
      type: object
      description: The receipts stay valid.
      additionalProperties: false
      required: [ receipts ]
      properties:
        receipts:
          type: array
          items: { type: string }
        lease:
          $ref: '#/components/schemas/Duration'
          description: Counted from now. Without it the group's applies, and never shortens a lease.
    LossDismissal:
      type: object
      description: Which of a group's lost messages someone has dealt with.
      additionalProperties: false
      properties:
        expired:
          type: integer
          description: The group's `expired` as it was seen, to leave out what has been lost since. Default all.
          format: int64
          minimum: 1
      examples:
        - { expired: 250 }
    SeekRequest:
      type: object
      description: Exactly one of `to` and `offsets`.
      additionalProperties: false
      properties:
        to: { type: string, description: '`earliest`, `latest` or a time.' }
        offsets:
          type: array
          description: Queues left out stay as they are.
          items: { $ref: '#/components/schemas/Offset' }
        consumer:
          $ref: '#/components/schemas/Name'
          description: Moves one broadcast consumer; default all of them.
        dry_run: { type: boolean }
      examples:
        - { to: 2026-12-25T12:00:00Z, dry_run: true }
    SeekResult:
      type: object
      description: Every queue, before and after. In `broadcast`, of the slowest consumer moved.
      required: [ before, after, redelivered, skipped, exact ]
      properties:
        before:
          type: array
          items: { $ref: '#/components/schemas/Offset' }
        after:
          type: array
          items: { $ref: '#/components/schemas/Offset' }
        redelivered:
          type: integer
          description: Finished messages that will come again, over all consumers moved.
          format: int64
        skipped:
          type: integer
          description: Unfinished messages that will never come, over all consumers moved.
          format: int64
        exact:
          type: boolean
          description: The counts leave out what the group's filter refuses, for which the seek reads up to 100,000 messages
            or 64 MiB. If that was not enough, this is false and they are upper bounds.
    Blocked:
      type: object
      description: What holds up a key or a queue.
      required: [ messages, full_queues ]
      properties:
        messages:
          type: array
          description: Messages that are out of attempts (no `deliver_at`) or wait for a retry (at `deliver_at`), with `attempt`
            and `error`. One that has failed before and is in flight again has the end of its lease there.
          items: { $ref: '#/components/schemas/Message' }
        full_queues:
          type: array
          description: Queues of an `ordered` group that wait because too many of their keys do.
          items: { type: integer }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    SkipRequest:
      type: object
      description: Blocked messages to dead-letter.
      additionalProperties: false
      required: [ ids ]
      properties:
        ids:
          type: array
          items: { type: string }
        consumer:
          $ref: '#/components/schemas/Name'
          description: Only for this consumer of a broadcast group; by default for all of them.
    DeadLetterSelection:
      type: object
      description: Exactly one of `ids`, `error`, `error_equals` and `all`.
      additionalProperties: false
      properties:
        ids:
          type: array
          items: { type: string }
        error:
          type: string
          description: A non-empty substring of the last error.
        error_equals:
          type: string
          description: The whole of the last error. `""` selects those with no error.
        all: { type: boolean }
        consumer:
          $ref: '#/components/schemas/Name'
          description: Only those of this consumer of a broadcast group; by default those of all.
        through:
          type: string
          description: From a list or a dry run. Leaves out all that died after it.
        dry_run: { type: boolean }
      examples:
        - { error: timeout, dry_run: true }
    Count:
      type: object
      description: How many messages or transactions were, or would be, affected.
      required: [ count ]
      properties:
        count: { type: integer, format: int64 }
        through:
          type: string
          description: In a dry run on dead letters. Send it with the real call to leave out all that die later.
    ErrorCount:
      type: object
      description: Dead letters with one error.
      required: [ error, count ]
      properties:
        error: { type: string }
        count: { type: integer, format: int64 }
    ErrorCounts:
      type: object
      description: The 100 commonest errors among the newest 100,000 dead letters.
      required: [ errors ]
      properties:
        errors:
          type: array
          items: { $ref: '#/components/schemas/ErrorCount' }
        through:
          type: string
          description: Send it with a redrive or purge to leave out all that die later.
    ProducerSettings:
      type: object
      description: A field left out takes its default on create and stays on update; `null` restores the default.
      additionalProperties: false
      properties:
        check_url:
          type: [ string, 'null' ]
          description: Where checks go. Without it the producer polls its own transactions.
        check_after:
          type: [ string, 'null' ]
          description: The first check comes this long after prepare. Default `60s`.
        check_interval:
          type: [ string, 'null' ]
          description: Default `60s`.
        check_timeout:
          type: [ string, 'null' ]
          description: Default `10s`, at most `60s`.
        max_checks:
          type: [ integer, 'null' ]
          description: Default 15.
          minimum: 1
        on_exhausted:
          type: [ string, 'null' ]
          description: '`park` (default) or `rollback`.'
      examples:
        - { check_url: https://shop.example.com/check }
    Producer:
      type: object
      description: A source of transactions.
      required:
        - name
        - check_after
        - check_interval
        - check_timeout
        - max_checks
        - on_exhausted
        - created_at
        - prepared
        - unresolved
        - waiting
      properties:
        name: { $ref: '#/components/schemas/Name' }
        check_url:
          type: string
          description: Without `admin`, credentials and query are hidden.
        check_after: { $ref: '#/components/schemas/Duration' }
        check_interval: { $ref: '#/components/schemas/Duration' }
        check_timeout: { $ref: '#/components/schemas/Duration' }
        max_checks: { type: integer }
        on_exhausted:
          type: string
          enum: [ park, rollback ]
        secret:
          type: string
          description: Signs the checks (`whsec_...`). Shown only with `admin`.
        created_at: { type: string, format: date-time }
        prepared:
          type: integer
          description: Counted up to 10,000.
          format: int64
        unresolved:
          type: integer
          description: Counted up to 10,000.
          format: int64
        waiting:
          type: integer
          description: Commits that wait for an earlier transaction, counted up to 10,000.
          format: int64
        waiting_since:
          type: string
          format: date-time
          description: When the oldest of those was committed.
    ProducerPage:
      type: object
      description: One page of producers.
      required: [ producers ]
      properties:
        producers:
          type: array
          items: { $ref: '#/components/schemas/Producer' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    NewTransaction:
      type: object
      description: Half messages, and timers to cancel at commit. Delays count from prepare.
      additionalProperties: false
      properties:
        id:
          $ref: '#/components/schemas/Name'
          description: 'Default: a new UUID.'
        order_key:
          type: string
          description: The producer's transactions that share one take effect in the order in which their prepares were
            stored. Each message takes it, unless it has its own or its topic has priority levels.
        messages:
          type: array
          items: { $ref: '#/components/schemas/NewMessage' }
        cancel_timers:
          type: array
          items: { $ref: '#/components/schemas/TimerRef' }
        check_after:
          $ref: '#/components/schemas/Duration'
          description: In place of the producer's.
      examples:
        - id: order-A-1001
          messages:
            - topic: orders
              body: { order: A-1001 }
              tag: created
    TransactionState:
      type: string
      description: '`unresolved` is out of checks, and still open to commit or rollback.'
      enum: [ prepared, committed, rolled_back, unresolved ]
    Prepared:
      type: object
      description: A stored transaction.
      required: [ id, state, messages ]
      properties:
        id: { $ref: '#/components/schemas/Name' }
        state: { $ref: '#/components/schemas/TransactionState' }
        messages:
          type: array
          description: Ids, in request order.
          items: { $ref: '#/components/schemas/Published' }
    Decision:
      type: object
      description: The outcome of a transaction. A repeat gets the same reply, once the transaction has taken effect.
      required: [ id, state, messages, timers ]
      properties:
        id: { $ref: '#/components/schemas/Name' }
        state: { $ref: '#/components/schemas/TransactionState' }
        messages:
          type: array
          description: In the order of the prepare, without `queue` and `offset`; empty after a rollback.
          items: { $ref: '#/components/schemas/Published' }
        waiting_for:
          $ref: '#/components/schemas/Name'
          description: While the commit waits, the earliest transaction with its `order_key` that is still before it.
        timers:
          type: array
          description: Empty while the commit waits.
          items: { $ref: '#/components/schemas/TimerOutcome' }
    Check:
      type: object
      description: One check and what came back.
      required: [ attempt, at, outcome, took ]
      properties:
        attempt: { type: integer }
        at: { type: string, format: date-time }
        outcome:
          type: string
          enum: [ commit, rollback, unknown ]
        took: { $ref: '#/components/schemas/Duration' }
        status:
          type: integer
          description: The HTTP status, if there was a reply.
        reply: { type: string, description: The start of the reply. }
        error: { type: string, description: Why the outcome is unknown. }
    TransactionMessage:
      type: object
      description: A message of a transaction.
      required: [ id, topic ]
      properties:
        id: { type: string }
        topic: { $ref: '#/components/schemas/Name' }
    Transaction:
      type: object
      description: A transaction and its history. A decision is remembered for 72 hours from when it takes effect.
      required:
        - id
        - producer
        - state
        - prepared_at
        - messages
        - cancel_timers
        - checks
      properties:
        id: { $ref: '#/components/schemas/Name' }
        producer: { $ref: '#/components/schemas/Name' }
        state: { $ref: '#/components/schemas/TransactionState' }
        order_key: { type: string }
        waiting_for:
          $ref: '#/components/schemas/Name'
          description: While its commit waits, the earliest transaction with its `order_key` that is still before it.
        prepared_at: { type: string, format: date-time }
        next_check_at: { type: string, format: date-time }
        decided_at: { type: string, format: date-time }
        decided_by:
          type: string
          description: '`api` is a call to commit or rollback.'
          enum: [ api, check, exhaustion ]
        messages:
          type: array
          items: { $ref: '#/components/schemas/TransactionMessage' }
        cancel_timers:
          type: array
          items: { $ref: '#/components/schemas/TimerRef' }
        checks:
          type: array
          description: The last 100.
          items: { $ref: '#/components/schemas/Check' }
    TransactionPage:
      type: object
      description: One page of transactions.
      required: [ transactions ]
      properties:
        transactions:
          type: array
          items: { $ref: '#/components/schemas/Transaction' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    CheckRequest:
      type: object
      description: What a producer is asked.
      required: [ producer, transaction_id, attempt, prepared_at, messages ]
      properties:
        producer: { $ref: '#/components/schemas/Name' }
        transaction_id: { $ref: '#/components/schemas/Name' }
        attempt: { type: integer, description: From 1. }
        prepared_at: { type: string, format: date-time }
        messages:
          type: array
          items: { $ref: '#/components/schemas/Message' }
        test:
          type: boolean
          description: Sent by the `test` call; no such transaction exists.
    CheckReply:
      type: object
      description: Only a 2xx with `commit` or `rollback` decides.
      required: [ state ]
      properties:
        state:
          type: string
          description: '`commit`, `rollback` or `unknown`, in any letter case. `committed`, `rolled_back`, `COMMIT_MESSAGE`,
            `ROLLBACK_MESSAGE`, `CommitTransaction` and `RollbackTransaction` count too.'
          examples: [ commit ]
    Action:
      type: string
      description: '`admin` includes the others. `publish` and `consume` do not include `read`.'
      enum: [ publish, consume, read, admin ]
    Grant:
      type: object
      description: Actions on topics and producers. A name may end in `*`.
      required: [ actions ]
      properties:
        actions:
          type: array
          items: { $ref: '#/components/schemas/Action' }
        topics:
          type: array
          items: { type: string }
        producers:
          type: array
          items: { type: string }
        groups:
          type: array
          description: >-
            The actions then apply only to these groups of the topics, and never to a topic itself. It cannot be empty, nor
            go with `producers` or `publish`.
          items: { type: string }
          x-omitzero: true
          x-omitempty: false
    NewApiKey:
      type: object
      description: A key to create.
      additionalProperties: false
      required: [ name, grants ]
      properties:
        name: { $ref: '#/components/schemas/Name' }
        grants:
          type: array
          items: { $ref: '#/components/schemas/Grant' }
        ttl:
          $ref: '#/components/schemas/Duration'
          description: How long it works; by default for ever. It never outlasts the key that makes it.
      examples:
        - name: shop
          grants:
            - actions: [ publish ]
              topics: [ orders* ]
              producers: [ shop ]
    ApiKey:
      type: object
      description: An API key. Only its hash is stored.
      required: [ id, name, grants, created_at ]
      properties:
        id: { type: string }
        name: { $ref: '#/components/schemas/Name' }
        grants:
          type: array
          items: { $ref: '#/components/schemas/Grant' }
        created_at: { type: string, format: date-time }
        expires_at:
          type: string
          format: date-time
          description: When it stops working, with its tickets and streams. It stays in the list until it is revoked.
        last_used_at:
          type: string
          format: date-time
          description: The minute in which a request last came with it, or with one of its tickets.
        key:
          type: string
          description: The bearer token; only in the reply that creates it.
    ApiKeyPage:
      type: object
      description: One page of api keys.
      required: [ api_keys ]
      properties:
        api_keys:
          type: array
          items: { $ref: '#/components/schemas/ApiKey' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    AuditEvent:
      type: object
      description: One call that changed something.
      required: [ at, actor, action, detail ]
      properties:
        at: { type: string, format: date-time }
        actor:
          type: string
          description: The key's name, `admin`, or `halfpast` for what the server did by itself.
        actor_id:
          type: string
          description: The key's id. The admin token and the server have none.
        action:
          type: string
          description: The operation's id, such as `purgeDeadLetters`.
        topic: { type: string }
        group: { type: string }
        producer: { type: string }
        detail:
          type: object
          description: What else the call named, and what it changed. It holds no secrets and no bodies.
          additionalProperties: true
      examples:
        - at: '2026-03-01T09:30:00Z'
          actor: admin
          action: putGroup
          topic: orders
          group: billing
          detail: { settings: { lease: 1m }, was: { lease: 30s } }
    AuditPage:
      type: object
      description: One page of the audit trail.
      required: [ events ]
      properties:
        events:
          type: array
          items: { $ref: '#/components/schemas/AuditEvent' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    NewTicket:
      type: object
      description: The ticket's filters apply on top of the reader's own.
      additionalProperties: false
      properties:
        ttl:
          $ref: '#/components/schemas/Duration'
          description: Default `1h`, at most `7d`.
        tags: { type: string }
        filter: { type: string }
      examples:
        - { ttl: 1h, filter: user = 'u-7' }
    Ticket:
      type: object
      description: Reads one topic's messages and stream until it expires or the key that made it is revoked.
      required: [ ticket, expires_at ]
      properties:
        ticket: { type: string }
        expires_at: { type: string, format: date-time }
    NamespaceName:
      type: string
      description: 1 to 40 of `a-z 0-9 _ -`.
      pattern: '^[a-z0-9_-]{1,40}$'
      examples: [ shop ]
    NamespaceSettings:
      type: object
      description: A field that is left out stays as it is.
      additionalProperties: false
      properties:
        quotas: { $ref: '#/components/schemas/Quotas' }
    Quotas:
      type: object
      description: >-
        Each is unlimited if left out. A `PUT` that has `quotas` replaces them all, so `{}` lifts them. A quota refuses only
        new publishes, prepares, topics and waits: never a commit, a timer, a settle, a delete or the repeat of a stored write.
      properties:
        publish_rate:
          type: integer
          format: int64
          minimum: 1
          description: Messages published or prepared a second, over all nodes. Past it, 429 `rate_limited`.
        waiting:
          type: integer
          format: int64
          minimum: 1
          description: Open polls and streams on each node. Past it, 429 `rate_limited`.
        stored_bytes:
          type: integer
          format: int64
          minimum: 1
          description: Bodies in logs, timers, half messages and dead letters, before compression. It may be judged up to 5 s
            late. Past it, 403 `quota_exceeded`, except for a batch that has `ack`.
        topics:
          type: integer
          format: int64
          minimum: 1
          description: Topics. Past it, 403 `quota_exceeded`.
    Usage:
      type: object
      description: What a namespace uses of each quota.
      required: [ waiting, topics ]
      properties:
        publish_rate:
          type: integer
          format: int64
          description: Messages in about the last second, over all nodes. Absent without that quota.
        waiting: { type: integer, format: int64, description: On the node that answered. }
        stored_bytes:
          type: integer
          format: int64
          description: Absent while a large namespace is first counted, and from `/v1/whoami` in a namespace with no quotas.
        topics: { type: integer, format: int64 }
    Namespace:
      type: object
      description: A whole Halfpast of its own, with its topics, producers and keys.
      required: [ name, schema, created_at, quotas ]
      properties:
        name: { $ref: '#/components/schemas/NamespaceName' }
        schema:
          type: string
          description: The PostgreSQL schema that has its `publish` function and `messages` view.
          examples: [ halfpast_shop ]
        quotas: { $ref: '#/components/schemas/Quotas' }
        usage:
          $ref: '#/components/schemas/Usage'
          description: Only in the reply to a `GET` of this one namespace.
        created_at: { type: string, format: date-time }
    NamespacePage:
      type: object
      description: One page of namespaces.
      required: [ namespaces ]
      properties:
        namespaces:
          type: array
          items: { $ref: '#/components/schemas/Namespace' }
        next_page:
          type: string
          description: Present while there is more; send it as `page`.
    Identity:
      type: object
      description: The caller and the server.
      required: [ access_control, name, grants, version, namespace, quotas ]
      properties:
        namespace: { $ref: '#/components/schemas/NamespaceName' }
        quotas: { $ref: '#/components/schemas/Quotas' }
        usage:
          $ref: '#/components/schemas/Usage'
          description: Absent if the database did not answer in time.
        access_control:
          type: boolean
          description: False if the server has no admin token.
        name: { type: string, description: "The key's name, or `admin`." }
        grants:
          type: array
          items: { $ref: '#/components/schemas/Grant' }
        version: { type: string, description: The server's version. }
