import { useSnapshot } from "../api/monitor";
import { search } from "../api/story";
import { plural } from "../lib/format";
import { reloadAll, useLoad } from "../lib/load";
import { useRoute } from "../lib/route";
import { Await, Card, Empty, Page } from "../ui/layout";
import { Timeline } from "../ui/timeline";

function Results({ text }: { text: string }) {
  const snapshot = useSnapshot();
  // A search asks every topic, so it is repeated only on request.
  const loaded = useLoad(text, () => search(text, snapshot), { poll: false });
  const found = loaded.data;
  return (
    <Page
      title={text}
      about={found && `${plural(found.messages.size, "message")} · ${plural(found.transactions.size, "transaction")}`}
      actions={
        <button type="button" onClick={reloadAll}>
          Refresh
        </button>
      }
    >
      <Await loaded={loaded}>
        {(story) => (
          <>
            <Timeline story={story} />
            {story.messages.size + story.transactions.size === 0 && (
              <Card>
                <Empty title={story.gaps.size > 0 ? "Not everything could be searched" : "Nothing found"}>
                  Looked in {plural(snapshot.topics.length, "topic")} and{" "}
                  {plural(snapshot.producers.length, "producer")} for exactly this text. A message is not found once it
                  is rolled back, cancelled or past retention, unless it is a dead letter.
                </Empty>
              </Card>
            )}
          </>
        )}
      </Await>
    </Page>
  );
}

export function SearchPage() {
  const text = useRoute().query.q;
  if (text?.trim()) return <Results text={text} />;
  return (
    <Page title="Search">
      <Empty title="Type a key, an order key, a message id, a timer's name or a transaction id above" />
    </Page>
  );
}
