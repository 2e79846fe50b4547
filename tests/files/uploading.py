"""The routes for files, and what a model gets of an upload."""

from talkway_protocol.content import FilePart
from talkway_store import Key

FILES = "/v1/conversations/c/files"
KEY = Key("", "c")


async def post(node, data, content_type="", name="file", sub="ada", role="user", to="c", **claims):
    async with node.http(sub, role, **claims) as http:
        path, headers = f"/v1/conversations/{to}/files", {"Content-Type": content_type}
        return await http.post(path, content=data, params={"name": name}, headers=headers)


async def upload(node, *arguments, **options):
    return (await post(node, *arguments, **options)).raise_for_status().json()


async def download(node, file_id, sub="ada", role="user", path=FILES, **claims):
    async with node.http(sub, role, **claims) as http:
        return await http.get(f"{path}/{file_id}")


async def copy_of(node, part):
    return await node.gateway.files.for_model(KEY, FilePart.model_validate(part))
