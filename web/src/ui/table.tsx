import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { PAGE_SIZE, type Paging } from "../lib/load";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** `number` and `actions` align right, `fill` takes the spare width, and `extra` goes on a narrow screen. */
  kind?: string;
}

interface TableProps<T> {
  columns: Column<T>[];
  rows: T[];
  rowKey: (row: T) => string | number;
  /** For rows that the server pages. Without it a long list is paged here. */
  paging?: Paging;
  empty?: ComponentChildren;
}

function useSlice<T>(all: T[]): [T[], Paging] {
  const [wanted, setWanted] = useState(1);
  const last = Math.max(1, Math.ceil(all.length / PAGE_SIZE));
  const number = Math.min(wanted, last);
  return [
    all.slice((number - 1) * PAGE_SIZE, number * PAGE_SIZE),
    {
      number,
      previous: number > 1 ? () => setWanted(number - 1) : undefined,
      next: number < last ? () => setWanted(number + 1) : undefined,
    },
  ];
}

export function Table<T>({ columns, rows, rowKey, paging, empty }: TableProps<T>) {
  const [slice, slicing] = useSlice(rows);
  if (rows.length === 0 && !paging?.previous && !paging?.next) return <>{empty}</>;
  return (
    <>
      <div class="scroll">
        <table>
          <thead>
            <tr>
              {columns.map(({ title, kind }) => (
                <th key={title} class={kind} scope="col">
                  <span>{title}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {(paging ? rows : slice).map((row) => (
              <tr key={rowKey(row)}>
                {columns.map(({ title, kind, cell }) => (
                  <td key={title} class={kind}>
                    {cell(row)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <Pager paging={paging ?? slicing} />
    </>
  );
}

export function Pager({ paging: { number, previous, next } }: { paging: Paging }) {
  if (!previous && !next) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted">{number && `Page ${number}`}</span>
      <button type="button" disabled={!previous} onClick={previous}>
        Previous
      </button>
      <button type="button" disabled={!next} onClick={next}>
        Next
      </button>
    </nav>
  );
}
