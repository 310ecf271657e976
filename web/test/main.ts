// Run by browser_test.go, which starts the nodes and passes their addresses.

import { after, describe } from "node:test";
import { accessTests } from "./access";
import { crowdTests } from "./crowd";
import { exactTests } from "./exact";
import { findingTests } from "./finding";
import { groupTests } from "./groups";
import { browser } from "./harness";
import { mishapTests } from "./mishaps";
import { nginxTests } from "./nginx";
import { outageTests } from "./outage";
import { prefixTests } from "./prefix";
import { pushTests } from "./push";
import { referenceTests } from "./reference";
import { sampleTests } from "./samples";
import { timerTests } from "./timers";
import { topicTests } from "./topics";
import { transactionTests } from "./transactions";

describe("the console", { concurrency: true }, () => {
  after(() => browser.close());
  describe("JSON text", exactTests);
  // One at a time, as the first needs an empty node and the last stops it.
  describe("with access control", { concurrency: 1 }, () => {
    accessTests();
    sampleTests();
    outageTests();
  });
  describe("without access control", { concurrency: 2 }, () => {
    findingTests();
    topicTests();
    groupTests();
    pushTests();
    prefixTests();
    nginxTests();
    crowdTests();
    mishapTests();
    timerTests();
    transactionTests();
    referenceTests();
  });
});
