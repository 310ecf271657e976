import { render } from "preact";
import { identify, identity, signIn } from "./api/client";
import { useLoad } from "./lib/load";
import { useStore } from "./lib/store";
import { Shell } from "./shell";
import { Field, Form } from "./ui/form";
import { Brand } from "./ui/icon";
import { Await } from "./ui/layout";
import { restoreTheme } from "./ui/theme";

function SignIn() {
  return (
    <main class="gate">
      <Brand to="#/" />
      <section class="card padded">
        <Form onSubmit={({ token = "" }) => signIn(token.trim())}>
          <h1>Sign in</h1>
          <Field
            label="Admin token or API key"
            name="token"
            type="password"
            hint="It is kept in this tab until you close it or sign out."
            required
            autofocus
          />
          <button type="submit" class="primary">
            Sign in
          </button>
        </Form>
      </section>
    </main>
  );
}

function Connecting() {
  return (
    <main class="gate">
      <Await loaded={useLoad("identity", identify)}>{() => null}</Await>
    </main>
  );
}

function App() {
  const who = useStore(identity);
  if (who === undefined) return <Connecting />;
  return who ? <Shell who={who} /> : <SignIn />;
}

restoreTheme();
render(<App />, document.body);
