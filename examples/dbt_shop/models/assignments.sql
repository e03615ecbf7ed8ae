{{ mlstrat.enroll(ref('scored'), unit='user_id', seed='checkout') }}
