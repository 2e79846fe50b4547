"""An agent's questions, with the schemas that Pydantic and zod write."""

import datetime as dt
import enum
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, Field, SecretStr

from tests.web.pages.site import (
    DESKTOP,
    PHONE,
    behind_a_proxy,
    button,
    connection,
    inbox,
    transcript,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


class Speed(enum.StrEnum):
    STANDARD = "standard"
    NEXT_DAY = "next_day"


class Address(BaseModel):
    street: str
    post_code: str = Field(pattern=r"^\d{4}$")
    floor: int | None = Field(default=None, ge=0)


class Item(BaseModel):
    name: str = Field(min_length=3)
    count: int = Field(default=1, le=9)


class Return(BaseModel):
    version: Literal["v1"] = "v1"
    orderNumber: str = Field(pattern=r"^ORD-\d{4}$", description="It is on your receipt.")
    speed: Speed
    remark: str | None
    nickname: str | None = None
    pickup: Address | None = None
    extras: Annotated[list[Literal["box", "label"]], Field(min_length=1)] | None = None
    tags: list[str] = Field(default_factory=list, min_length=1)
    items: list[Item] = Field(min_length=1)


class Card(BaseModel):
    kind: Literal["card"]
    digits: str = Field(min_length=4)


class BankTransfer(BaseModel):
    kind: Literal["bank"]
    iban: str = Field(title="IBAN")


class Booking(BaseModel):
    day: dt.date
    hour: dt.time = dt.time(9, 30)
    moment: dt.datetime
    price: Decimal
    speed: Speed = Speed.NEXT_DAY
    greeting: str = "Hello"
    guests: int | None = 2
    payment: Card | BankTransfer = Field(discriminator="kind")
    place: tuple[float, float]
    sizes: dict[str, int]
    pin: SecretStr


class Part(BaseModel):
    name: str
    spare: "Part | None" = None
    parts: list["Part"] = []


ZOD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "email": {"type": "string", "format": "email"},
        "note": {"type": ["string", "null"], "maxLength": 500},
        "size": {"anyOf": [{"type": "string", "const": each} for each in "SM"]},
        "spare": {"allOf": [{"$ref": "#/properties/size"}], "title": "Second choice"},
        "terms": {"type": "boolean", "const": True},
        "count": {"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991},
    },
    "required": ["email", "note", "size", "terms", "count"],
    "additionalProperties": False,
}


async def ask(site, schema, roles=("user",)):
    """The agent's peer, and the wait's id."""
    agent, claim = await site.own_agent(await site.node.connect("ada"))
    schema = schema if isinstance(schema, dict) else schema.model_json_schema()
    question = {"reason": "input", "prompt": "Tell us more.", "schema": schema, "roles": roles}
    return agent, (await agent.ok("open-wait", claim=claim, **question))["wait"]


def control(scope, label):
    return scope.get_by_label(label, exact=True)


def group(scope, name):
    return scope.get_by_role("group", name=name, exact=True)


async def fill(scope, values):
    for label, value in values.items():
        await control(scope, label).fill(value)


async def answer_of(agent, page):
    await button(page, "Send answer").click()
    return (await agent.record("resume"))["value"]


async def has_problem(field, text):
    await expect(field).to_have_attribute("aria-invalid", "true")
    await expect(field).to_have_accessible_description(text)


async def kept_forms(page):
    return [key for key in await page.evaluate("Object.keys(localStorage)") if ":form/" in key]


async def test_what_is_optional_can_be_skipped(start):
    site = await start()
    agent, _ = await ask(site, Return)
    page = await site.chat(device=PHONE)

    await button(page, "Send answer").tap()
    await expect(control(page, "Order number")).to_be_focused()
    await expect(page.get_by_text("Order number")).to_be_in_viewport()
    await fill(page, {"Order number": "ORD-4711 ", "Name": "Lamp"})
    await control(page, "Speed").select_option("Next day")
    await expect(page.get_by_placeholder("JSON")).to_have_count(0)
    assert await transcript(page).evaluate("it => it.scrollWidth <= it.clientWidth")

    value = await answer_of(agent, page)
    assert value == {
        "version": "v1",
        "orderNumber": "ORD-4711",
        "speed": "next_day",
        "remark": None,
        "items": [{"name": "Lamp", "count": 1}],
    }
    assert Return.model_validate(value).items == [Item(name="Lamp")]
    await expect(transcript(page).locator(".outcome")).to_have_text(
        "Answered by AdaVersionv1Order numberORD-4711SpeedNext dayRemark\u2013ItemsNameLampCount1"
    )


async def test_problems_are_at_their_fields_and_say_what_to_do(start):
    site = await start()
    agent, _ = await ask(site, Return)
    page = await site.chat()
    order, send = control(page, "Order number"), button(page, "Send answer")

    await send.click()
    await has_problem(order, "Fill this in. It is on your receipt.")
    await has_problem(control(page, "Speed"), "Choose one.")
    await expect(order).to_be_focused()
    await order.fill("123456")
    await expect(order).not_to_have_attribute("aria-invalid", "true")

    await control(page, "Speed").select_option("standard")
    await button(page, "Add: Pickup").click()
    await expect(control(page, "Street")).to_be_focused()
    await fill(page, {"Street": "Main St", "Post code": "x", "Floor (optional)": "-1"})
    for _ in range(2):
        await button(page, "Add: Items").press("Enter")
    for number, name in enumerate(["Vase", "Lamp", "TV"], 1):
        await control(group(page, f"Items {number}"), "Name").fill(name)
    await button(page, "Remove: Items 1").click()
    await control(group(page, "Items 1"), "Count (optional)").fill("10")
    await send.click()

    await has_problem(
        order, "This doesn't look right. Write it like ORD-1234. It is on your receipt."
    )
    await expect(order).to_be_focused()
    await has_problem(control(page, "Post code"), "This doesn't look right. Write it like 1234.")
    await has_problem(control(page, "Floor (optional)"), "Enter 0 or more.")
    await has_problem(control(group(page, "Items 1"), "Count (optional)"), "Enter 9 or less.")
    short = control(group(page, "Items 2"), "Name")
    await has_problem(short, "This is too short. Use at least 3 characters.")
    await expect(page.locator("[aria-invalid]")).to_have_count(5)
    await expect(page.locator("body")).not_to_contain_text("does not match")

    await fill(page, {"Order number": "ORD-4711", "Post code": "0150", "Floor (optional)": "0"})
    await control(group(page, "Items 1"), "Count (optional)").fill("2")
    await short.fill("Television")
    await page.get_by_role("checkbox", name="label").check()
    await button(page, "Add: Tags").click()
    await control(page, "Tags 2").fill("gift")
    assert Return.model_validate(await answer_of(agent, page)) == Return(
        orderNumber="ORD-4711",
        speed=Speed.STANDARD,
        remark=None,
        pickup=Address(street="Main St", post_code="0150", floor=0),
        extras=["label"],
        tags=["gift"],
        items=[Item(name="Lamp", count=2), Item(name="Television")],
    )


async def test_dates_defaults_unions_and_maps_come_out_as_pydantic_takes_them(start):
    site = await start()
    agent, _ = await ask(site, Booking)
    page = await site.chat(device=DESKTOP | {"timezone_id": "Europe/Oslo"})

    await fill(page, {"Day": "2027-03-01", "Moment": "2027-07-01T12:00", "Price": "19.99"})
    await fill(page, {"Greeting (optional)": "", "Guests (optional)": "", "Pin": "sesame"})
    await fill(page, {"Part 1": "59.9", "Part 2": "10.7"})
    await button(page, "Add: Sizes").click()
    await fill(page, {"Name": "shoe", "Value": "42"})
    await control(page, "Payment").select_option("Card")
    await control(page, "Digits").fill("12")
    await button(page, "Send answer").click()
    await has_problem(control(page, "Digits"), "This is too short. Use at least 4 characters.")
    await control(page, "Payment").select_option("Bank transfer")
    await control(page, "IBAN").fill("NO93")
    assert "sesame" not in await page.evaluate("JSON.stringify(localStorage)")

    assert Booking.model_validate(await answer_of(agent, page)) == Booking(
        day=dt.date(2027, 3, 1),
        moment=dt.datetime(2027, 7, 1, 10, tzinfo=dt.UTC),
        price=Decimal("19.99"),
        greeting="",
        guests=None,
        payment=BankTransfer(kind="bank", iban="NO93"),
        place=(59.9, 10.7),
        sizes={"shoe": 42},
        pin=SecretStr("sesame"),
    )
    await expect(transcript(page)).to_contain_text("IBANNO93")
    await expect(transcript(page)).not_to_contain_text("sesame")


async def test_zods_schemas_are_forms_too(start):
    site = await start()
    agent, _ = await ask(site, ZOD)
    page = await site.chat()
    count = control(page, "Count")

    await fill(page, {"Email": "ada", "Count": "9007199254740993"})
    await control(page, "Size").select_option("M")
    await control(page, "Second choice (optional)").select_option("S")
    await count.press("Enter")
    await has_problem(control(page, "Email"), "Enter an email address, such as name@example.com.")
    await has_problem(control(page, "Terms"), "Choose one.")
    await has_problem(count, "This is too long. Use at most 15 digits.")
    await control(page, "Terms").select_option("Yes")
    await control(page, "Email").fill("ada@example.com")
    for text, problem in [("1.5", "Enter a whole number."), ("0", "Enter more than 0.")]:
        await count.fill(text)
        await count.press("Enter")
        await has_problem(count, problem)
    await count.fill("3")

    value = {"email": "ada@example.com", "note": None, "size": "M", "spare": "S", "terms": True}
    assert await answer_of(agent, page) == value | {"count": 3}


async def test_a_recursive_model_goes_as_deep_as_the_person_takes_it(start):
    site = await start()
    agent, _ = await ask(site, Part)
    page = await site.chat()

    await control(page, "Name").fill("Bike")
    for add, name in [("Parts", "Wheel"), ("Parts", "Spoke")]:
        await button(page, f"Add: {add}").first.press("Enter")
        await page.keyboard.type(name)

    wheel = Part(name="Wheel", parts=[Part(name="Spoke")])
    assert Part.model_validate(await answer_of(agent, page)) == Part(name="Bike", parts=[wheel])


async def test_a_schema_without_end_makes_a_form_with_one(start):
    site = await start()
    endless = {"$ref": "#/$defs/node"}
    members = {"left": endless, "right": endless, "more": endless | {"default": {}}}
    members["all"] = {"type": "array", "items": endless, "minItems": 1000}
    node = {"type": "object", "properties": members, "required": ["left", "right", "all"]}
    await ask(site, endless | {"$defs": {"node": node}})
    page = await site.chat()

    await expect(button(page, "Send answer")).to_be_attached()
    assert await page.locator("fieldset").count() < 5000


async def test_a_half_filled_form_outlives_its_tab_and_goes_with_its_wait(start, stack):
    site = await start()
    agent, _ = await ask(site, Return)
    proxy = await behind_a_proxy(site, stack)
    page = await site.chat()
    url = f"{site.url}/chat#token={await page.evaluate('Object.values(sessionStorage)[0]')}"

    async def is_as_typed(page):
        await expect(control(page, "Order number")).to_have_value("ORD-")
        await expect(control(page, "Street")).to_have_value("Main")
        await expect(page.get_by_role("checkbox", name="box")).to_be_checked()
        await expect(control(group(page, "Items 2"), "Name")).to_have_value("Lamp")

    await button(page, "Add: Pickup").click()
    await button(page, "Add: Items").click()
    await page.keyboard.type("Lamp")
    await fill(page, {"Order number": "ORD-", "Street": "Main"})
    await page.get_by_role("checkbox", name="box").check()
    proxy.cut()
    await expect(connection(page)).to_have_text("Reconnecting…")
    proxy.restore()
    await expect(connection(page)).to_have_text("Connected")
    await is_as_typed(page)
    await page.reload()
    await is_as_typed(page)

    second = await page.context.new_page()
    await second.goto(f"{url}&conversation=c")
    await is_as_typed(second)
    await control(second, "Nickname (optional)").fill("Addie")
    await expect(control(page, "Nickname (optional)")).to_have_value("Addie")
    await page.close()
    assert len(await kept_forms(second)) == 1

    run = (await agent.record("run-started"))["id"]
    await (await site.node.connect("ada")).ok("cancel", run=run)
    await expect(transcript(second).locator(".outcome")).to_have_text("Cancelled")
    assert await kept_forms(second) == []


async def test_the_inbox_and_the_transcript_share_one_answer(start):
    site = await start()
    agent, _ = await ask(site, {"type": "string", "minLength": 3}, ["operator"])
    page = await site.console()

    await control(inbox(page), "Your answer").fill("Go ahead")
    await expect(control(transcript(page), "Your answer")).to_have_value("Go ahead")
    await button(transcript(page), "Send answer").dblclick()

    assert (await agent.record("resume"))["value"] == "Go ahead"
    await expect(transcript(page)).to_contain_text("Answered by OlgaGo ahead")
    await expect(page.get_by_role("alert")).to_have_text("")
    assert await kept_forms(page) == []
