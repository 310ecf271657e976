import { api, call, type Message } from "../api/client";
import { act } from "./dialog";

/** Saves a message's own bytes. A plain link could not send the token. */
export function Download({ message: { topic, id } }: { message: Message }) {
  const save = async () => {
    const params = { path: { topic, id } };
    const bytes = await call(api.GET("/v1/topics/{topic}/messages/{id}/raw", { params, parseAs: "blob" }));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(bytes ?? new Blob()); // the client gives no data for an empty reply
    link.download = id;
    link.click();
    URL.revokeObjectURL(link.href);
    return `Saved ${id}.`;
  };
  return (
    <button type="button" onClick={() => act(save)}>
      Download
    </button>
  );
}
