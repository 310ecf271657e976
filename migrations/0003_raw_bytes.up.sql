-- raw_bytes gives a body back as it was posted raw. It mirrors Message.RawBytes in internal/mq, which describes the
-- note of whitespace.
CREATE FUNCTION halfpast.raw_bytes(meta jsonb, body bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF meta -> 'binary' IS NOT NULL THEN
        RETURN body;
    ELSIF meta -> 'spaced' IS NOT NULL THEN
        RETURN (
            SELECT string_agg(substr(body, copied - size + 1, size) || convert_to(spaces, 'UTF8'), '' ORDER BY n)
                   || substr(body, max(copied) + 1)
            FROM (SELECT n, part[1]::int AS size, part[2] AS spaces, (sum(part[1]::int) OVER (ORDER BY n))::int AS copied
                  FROM regexp_matches(meta ->> 'spaces', '([0-9]+)([^0-9]+)', 'g') WITH ORDINALITY p (part, n)) parts);
    ELSIF substr(body, 1, 1) = '"'::bytea
          AND meta ->> 'content_type' ~* E'^\\s*(text/[^;]*|application/x-www-form-urlencoded)\\s*(;|$)'
          AND meta ->> 'content_type' !~* E'^[^;]*\\+json\\s*(;|$)' THEN
        -- PostgreSQL's text cannot hold NUL, so the string is cut at each \u0000 and its pieces are joined as bytes.
        -- Escaped backslashes are respelled first, so that none is taken for the start of one.
        RETURN (
            SELECT string_agg(convert_to(piece, 'UTF8'), decode('00', 'hex') ORDER BY n)
            FROM json_array_elements_text(('[' || replace(replace(convert_from(body, 'UTF8'),
                     E'\\\\', E'\\u005c'), E'\\u0000', '","') || ']')::json) WITH ORDINALITY p (piece, n));
    END IF;
    RETURN body;
END $$;
GRANT EXECUTE ON FUNCTION halfpast.raw_bytes TO PUBLIC; -- the view calls it with its reader's rights

-- Replacing the view, with the new column last, keeps its grants and the views that people have built on it.
CREATE OR REPLACE VIEW halfpast.messages AS
SELECT t.name AS topic, l.queue, l.first_offset + m.n AS "offset", m.id,
       (f.meta ->> 'published_at')::timestamptz AS published_at, l.stored_at,
       f.meta ->> 'tag' AS tag,
       ARRAY(SELECT jsonb_array_elements_text(f.meta -> 'keys')) AS keys,
       f.meta ->> 'order_key' AS order_key,
       coalesce(f.meta -> 'properties', '{}') AS properties,
       f.meta ->> 'content_type' AS content_type,
       f.meta ->> 'producer' AS producer,
       f.meta ->> 'transaction_id' AS transaction_id,
       CASE WHEN f.meta -> 'binary' IS NULL THEN convert_from(m.body, 'UTF8')::json END AS body,
       m.body AS body_bytes,
       halfpast.raw_bytes(f.meta, m.body) AS raw_bytes
FROM halfpast.topics t
JOIN halfpast.log l ON l.topic_id = t.id,
     halfpast.unpack(l.messages) m,
     LATERAL (SELECT convert_from(m.meta, 'UTF8')::jsonb AS meta OFFSET 0) f;
COMMENT ON VIEW halfpast.messages IS
    'Every stored message. body is NULL for a binary one; body_bytes never is. raw_bytes is what was posted raw.';
