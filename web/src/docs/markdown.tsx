// Descriptions use paragraphs, lists, tables and code spans, and nothing else of Markdown.

export function Inline({ text = "" }: { text?: string }) {
  return <>{text.split("`").map((part, i) => (i % 2 ? <code key={part}>{part}</code> : part))}</>;
}

function MarkdownTable({ text }: { text: string }) {
  const [head = [], , ...rows] = text.split("\n").map((line) => line.split("|").slice(1, -1));
  return (
    <div class="card scroll">
      <table>
        <thead>
          <tr>
            {head.map((cell) => (
              <th key={cell} scope="col">
                {cell}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row[0]}>
              {row.map((cell, i) => (
                <td key={cell} class={i === row.length - 1 ? "fill" : undefined}>
                  <Inline text={cell.trim()} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Block({ text }: { text: string }) {
  if (text.startsWith("|")) return <MarkdownTable text={text} />;
  if (!text.startsWith("- "))
    return (
      <p>
        <Inline text={text} />
      </p>
    );
  const items = text.split(/^- /m).slice(1);
  return (
    <ul>
      {items.map((item) => (
        <li key={item}>
          <Inline text={item} />
        </li>
      ))}
    </ul>
  );
}

export function Markdown({ text = "" }: { text?: string }) {
  return (
    <>
      {text
        .trim()
        .split(/\n{2,}/)
        .filter(Boolean)
        .map((block) => (
          <Block key={block} text={block} />
        ))}
    </>
  );
}
