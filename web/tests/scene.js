// An afternoon's work, with something in every view. The model is scripted, and all else is real.

import { setTimeout as sleep } from "node:timers/promises";

import { bash, call, fail, say } from "../../interop/world/model.js";
import { until } from "../../interop/world/until.js";
import { SPRAG } from "../../interop/world/world.js";

const CART = `from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: float
    quantity: int = 1


def subtotal(items):
    """The sum of all lines, before discounts."""
    return sum(item.price * item.quantity for item in items)


def total(items, discount=0):
    amount = subtotal(items)
    return round(amount - amount * discount / 100, 2)
`;
const TESTS = `import unittest

from cart import Item, total


class Total(unittest.TestCase):
    def test_sums_lines(self):
        self.assertEqual(total([Item("tea", 2.5, 2)]), 5)
`;
const CHECK = "python3 -B -m unittest -v";

export const SHOP = {
  name: "shop",
  files: { "cart.py": CART, "test_cart.py": TESTS },
  settings: { permission: { bash: { "pip install *": "ask" } }, gate: { commands: { test: CHECK, lint: "true" } } },
};

const edit = (filePath, oldString, newString) => call("edit", { filePath, oldString, newString });
const write = (filePath, content) => call("write", { filePath, content });

/** Each reply costs more than the one before, and takes a moment. */
const paced = (...replies) =>
  replies.map((reply, at) => ({
    usage: { prompt_tokens: 4200 + 1900 * at, completion_tokens: 150 + JSON.stringify(reply).length },
    held: () => sleep(150 + JSON.stringify(reply).length / 2),
    ...reply,
  }));

const ROUNDING = paced(
  { text: "I'll start with how the total is worked out.", ...call("read", { filePath: "cart.py" }) },
  {
    reasoning: "A price of 2.675 is stored as slightly less, so round gives 2.67.",
    ...bash("python3 -c 'print(round(2.675, 2))'"),
  },
  {
    text: "That is the cause: `float` cannot hold 2.675, so it rounds down. Money should be a `Decimal`.",
    ...write(
      "cart.py",
      CART.replace(
        "dataclass\n\n",
        'dataclass\nfrom decimal import ROUND_HALF_UP, Decimal\n\nCENT = Decimal("0.01")\n\n',
      )
        .replace("item.price *", "Decimal(str(item.price)) *")
        .replace(
          / {4}return round.*/,
          "    amount -= amount * discount / 100\n    return Decimal(amount).quantize(CENT, ROUND_HALF_UP)",
        ),
    ),
  },
  write(
    "test_cart.py",
    `${TESTS}\n    def test_rounds_half_a_cent_up(self):\n        self.assertEqual(str(total([Item("pin", 2.675)])), "2.68")\n`,
  ),
  bash(CHECK),
  say(
    "Totals now round half a cent up.\n\n- `subtotal` sums **decimals**, so no cent is lost on the way.\n" +
      "- `total` rounds once, after the discount.\n\n```python\n>>> total([Item(\"pin\", 2.675)])\nDecimal('2.68')\n```",
  ),
);
const EXPIRY = {
  question: "When should an abandoned cart expire?",
  header: "Expiry",
  options: [
    { label: "After 30 days", description: "As long as the sign-in lasts" },
    { label: "After 24 hours", description: "Frees reserved stock sooner" },
  ],
};
const FINDINGS = [
  {
    severity: "error",
    action: "ask-user",
    description: "A discount over 100 makes the total **negative**, and the customer is paid.",
    file: "cart.py",
    line: 18,
  },
  { severity: "warning", action: "ask-user", description: "No test covers `coupon`.", file: "test_cart.py", line: 6 },
];

export async function stage(board) {
  const { world, model } = board;
  const add = async (id, state, prompt, replies, ...options) => {
    await board.add(id, model.on(prompt, ...replies), ...options);
    await board.reaches(id, state);
  };
  const checked = `--verify=${CHECK}`;
  const docs = paced(write("README.md", "# Shop\n\nRun the tests with `python3 -m unittest`.\n"), say("Done."));
  await add("readme", "landed", "Say in the README how to run the tests", docs, "--land");
  await add("rounding", "done", "Fix the totals that are off by one cent", ROUNDING, checked);
  const hints = [edit("cart.py", "def subtotal(items):", "def subtotal(items: list[Item]) -> float:"), say("Done.")];
  await add("hints", "done", "Add type hints to the cart", paced(...hints), checked);
  const install = { text: "Babel knows each currency's format.", ...bash("pip install babel==2.17.0") };
  await add("currencies", "waiting", "Format prices in the customer's currency", paced(install), checked);
  await add("expiry", "waiting", "Expire abandoned carts", paced(call("question", { questions: [EXPIRY] })));
  await add("import", "failed", "Import the old orders", [fail(400, "The request was refused by the provider")]);
  await board.sprag("run", model.on("Where is the discount applied?", ...paced(say("In `total`, in cart.py."))));

  await board.gate();
  world.git("switch", "--quiet", "--create", "coupons");
  world.write("cart.py", `${CART}\n\ndef coupon(items, code):\n    return total(items, int(code[4:]))\n`);
  world.git("commit", "--all", "--message=Accept coupon codes");
  model.on("Review this change", ...paced(call("StructuredOutput", { findings: FINDINGS, summary: "Two doubts" })));
  await world.run("git", "push", "-o", "intent=Let a customer enter a coupon code", "sprag", "coupons");
  world.git("switch", "--quiet", "main");
  await until(
    async () => (await world.run(SPRAG, "gate", "status", "--branch=coupons", "--json")).stdout.includes('"waiting"'),
    100,
  );

  const suite = 'for n in 1 2 3 4; do echo "checkout $n of 40: 38 ms"; done; sleep 110';
  await add(
    "profile",
    "running",
    "Find out why checkout is slow",
    paced({ text: "First, a measurement.", ...bash(suite) }),
  );
  await board.add("receipts", "Show the rounding on receipts", "--after=currencies");
}

/** Goes through every view, and calls `look` with its name once it has been drawn. */
export async function tour(page, look) {
  const home = new URL("/web/", page.url()).href;
  const visit = async (name, text, ...links) => {
    await page.goto(home);
    for (const name of links) await page.getByRole("link", { name }).first().click();
    await page.getByText(text).filter({ visible: true }).first().waitFor();
    await look(name);
  };
  await visit("board", "Show the rounding");
  await visit("new", "What should be done?", "New task");
  await visit("conversation", "Totals now round", "off by one cent", "Conversation");
  await visit("timeline", "Steps", "off by one cent", "Timeline");
  await visit("changes", "ROUND_HALF_UP", "off by one cent");
  await page.getByRole("button", { name: "Side by side" }).click();
  await page.getByRole("button", { name: "Comment on added line 2", exact: true }).click();
  await page.keyboard.type("Use banker's rounding, as the invoices do.");
  await look("comments");
  await page.getByRole("button", { name: "Delete the comment" }).click();
  await visit("request", "Babel knows", "customer's currency");
  await visit("question", "Frees reserved stock", "abandoned carts");
  await visit("running", "checkout 4 of 40", "checkout is slow");
  await visit("failed", "refused by the provider", "old orders");
  await visit("session", "in cart.py", /session/);
  await visit("run", "the customer is paid", "coupons");
  await visit("stats", "Tasks that ended", "Stats");
}
