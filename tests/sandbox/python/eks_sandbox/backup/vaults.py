"""Vaults and their access policies."""

from .. import policy
from ..authorization import key_use
from ..call import AwsError, Call, Shape
from .model import Vault
from .store import Store, check_name, checked_tags, invalid, not_found


class Vaults(Store):
    def create_backup_vault(self, call: Call) -> Shape:
        params, world = call.params, self.world
        name, request = params["BackupVaultName"], params.get("CreatorRequestId")
        check_name("CreatorRequestId", request)
        arn = self.vault_arn(call.region, name)
        if arn not in self.vaults:
            self.vaults[arn] = self._new_vault(call, arn)
            world.created(arn)
        elif not request or request != self.vaults[arn].shape["CreatorRequestId"]:
            message = "Backup vault with the same name already exists"
            raise AwsError("AlreadyExistsException", message)
        created = self.vaults[arn].shape["CreationDate"]
        return {"BackupVaultName": name, "BackupVaultArn": arn, "CreationDate": created}

    def _new_vault(self, call: Call, arn: str) -> Vault:
        params, world = call.params, self.world
        count = sum(each.region == call.region for each in self.vaults.values())
        if count >= world.quota("backup.vaults"):
            raise AwsError("LimitExceededException", "The quota of backup vaults is used up.")
        given = params.get("EncryptionKeyArn")
        if given is not None and not given.startswith("arn:"):
            raise invalid("EncryptionKeyArn must be an ARN.")
        key = key_use.usable(world, call.region, given or "alias/aws/backup")
        if not key or not (key["KeyManager"] == "AWS" or world.visible(call, key["Arn"])):
            raise invalid(f"The key {given} cannot be used.")
        shape = {
            "BackupVaultName": params["BackupVaultName"],
            "BackupVaultArn": arn,
            "VaultType": "BACKUP_VAULT",
            "EncryptionKeyArn": key["Arn"],
            "CreationDate": world.clock.now(),
            "CreatorRequestId": params.get("CreatorRequestId"),
            "Locked": False,
        }
        return Vault(call.region, arn, shape, checked_tags(params.get("BackupVaultTags", {})))

    def _described(self, vault: Vault) -> Shape:
        return vault.shape | {"NumberOfRecoveryPoints": len(self.held_by(vault))}

    def describe_backup_vault(self, call: Call) -> Shape:
        return self._described(self.vault(call))

    def list_backup_vaults(self, call: Call) -> Shape:
        here = (each for each in self.vaults.values() if each.region == call.region)
        return self.listed(call, "BackupVaultList", map(self._described, here), "BackupVaultArn")

    def delete_backup_vault(self, call: Call) -> Shape:
        vault = self.vault(call)
        if self.held_by(vault):
            message = "Backup vault cannot be deleted because it contains recovery points."
            raise AwsError("InvalidRequestException", message)
        # Presumed.
        jobs = (job for job in self.backups.values() if job.unfinished)
        if any(job.shape["BackupVaultArn"] == vault.arn for job in jobs):
            message = "Backup vault cannot be deleted while a backup job uses it."
            raise AwsError("InvalidRequestException", message)
        del self.vaults[vault.arn]
        return {}

    def put_backup_vault_access_policy(self, call: Call) -> Shape:
        vault, document = self.vault(call), call.params.get("Policy", "")
        try:
            statements = policy.check(self.world, call, document)
        except policy.Malformed as error:
            raise invalid(f"Provided policy is not valid: {error}") from None
        for each in statements:
            # The guide's rule: unlike other policies, these take no wildcard in an action.
            actions = policy.as_list(each.get("Action", "*"))
            if any("*" in action or not action.startswith("backup:") for action in actions):
                raise invalid("Provided policy must name each of AWS Backup's actions in full.")
            if policy.is_public(each):  # aws-nuke, pull request 1150.
                raise invalid(
                    "The specified policy cannot be added to the vault due to cross-account "
                    "sharing restrictions."
                )
        vault.policy = document
        return {}

    def get_backup_vault_access_policy(self, call: Call) -> Shape:
        vault = self._with_policy(call)
        name = vault.shape["BackupVaultName"]
        return {"BackupVaultName": name, "BackupVaultArn": vault.arn, "Policy": vault.policy}

    def delete_backup_vault_access_policy(self, call: Call) -> Shape:
        """That it fails when there is none is presumed."""
        self._with_policy(call).policy = None
        return {}

    def _with_policy(self, call: Call) -> Vault:
        vault = self.vault(call)
        if not vault.policy:
            raise not_found(f"The access policy of {vault.arn}")
        return vault
