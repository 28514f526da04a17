"""Machine images that a platform team has shared with the account. Tests add them."""

from dataclasses import dataclass

from ..call import AwsError, Call, Shape
from ..service import BadRequest, Route
from ..world import World, new_id
from .store import Store

_SYSTEMS = ("al2023", "bottlerocket")
_ARCHITECTURES = ("x86_64", "arm64")


@dataclass(frozen=True)
class SharedImage:
    shape: Shape
    region: str
    system: str
    kubernetes: str
    """The version of its kubelet. No API tells this, or its system."""


class Images(Store):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.images: dict[str, SharedImage] = {}

    def routes(self) -> dict[str, Route]:
        return super().routes() | {"POST ec2/share-image": self._share}

    def _share(self, request: Shape) -> Shape:
        system, architecture = request.get("system"), request.get("architecture", "x86_64")
        if system not in _SYSTEMS or architecture not in _ARCHITECTURES:
            raise BadRequest(f"system must be one of {_SYSTEMS}, architecture of {_ARCHITECTURES}")
        root, size = request.get("root_device", "/dev/xvda"), request.get("size", 20)
        if not isinstance(size, int) or not isinstance(request.get("kubernetes"), str):
            raise BadRequest('kubernetes must be a version such as "1.36", and size a number')
        sizes = {root: size} if system == "al2023" else {root: 2, "/dev/xvdb": size}
        shape = {
            "ImageId": new_id("ami"),
            "State": "available",
            "Architecture": architecture,
            "RootDeviceType": "ebs",
            "RootDeviceName": root,
            "BlockDeviceMappings": [
                {"DeviceName": name, "Ebs": {"VolumeSize": gib, "Encrypted": False}}
                for name, gib in sizes.items()
            ],
        }
        region = request.get("region", self.world.region)
        image = SharedImage(shape, region, system, request["kubernetes"])
        self.images[shape["ImageId"]] = image
        return {"id": shape["ImageId"]}

    def describe_images(self, call: Call) -> Shape:
        here = {id: each.shape for id, each in self.images.items() if each.region == call.region}
        ids = call.params.get("ImageIds") or here.keys()
        if unknown := sorted(set(ids) - here.keys()):
            message = f"The image id '[{', '.join(unknown)}]' does not exist"
            raise AwsError("InvalidAMIID.NotFound", message)
        paths = {"image-id": "ImageId", "architecture": "Architecture", "state": "State"}
        found = self.filtered(call, (here[id] for id in ids), paths)
        return self.paged(call, "Images", found, lambda image: image["ImageId"])
